//! Each architecture has its own prologues, stubs and interpreter.

mod full {
    use stackpulse_tests::java::{judge, start};

    use crate::machine::Machine;

    /// Each check is made only after all have been shown, since a guest is slow to start again.
    #[test]
    fn calls_of_every_kind_in_each_tier() {
        let machine = Machine::with("java");
        let verdicts = ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-Inline"].map(|options| {
            let java = start(&machine, "debian", options, "calls");
            java.let_work(3.0);
            let folded = machine.record_work(&java, 6.0, "--no-lines");
            let verdict = judge(&folded);
            println!("{options}: {verdict}");
            (verdict, folded)
        });
        for (verdict, folded) in verdicts {
            verdict.check(98.0);
            folded.at_least(1.0, r"^main;.*Graph\.inC;Java_shop_Graph_inC;.*;shop\.Graph\.fromC");
        }
    }
}
