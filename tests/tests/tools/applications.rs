//! Real programs on every version of their runtime, with no flags, and beside the peers.

mod full {
    use stackpulse_tests::Runtime::{Java, Node};
    use stackpulse_tests::applications::{self, Application};
    use stackpulse_tests::{Folded, Runtime, Session, installed, program, succeed};

    /// `own_frame` matches a function of the application.
    #[track_caller]
    fn check(runtime: Runtime, version: &str, folded: &Folded, own_frame: &str) {
        let (whole, named) =
            (applications::percent_whole(folded), applications::percent_named(folded));
        println!(
            "{runtime:?} {version}: {whole:.2}% whole, {named:.2}% named, of {}",
            folded.total()
        );
        folded.at_most(1.0, r"\[truncated\]");
        assert!(named >= 99.0, "{}", folded.only(applications::UNNAMED));
        // Most of a young JVM's time is its compilers'.
        folded.at_least(5.0, own_frame);
    }

    fn check_attached(application: Application, own_frame: &str) {
        for version in application.runtime().versions() {
            let folded = application.start(version).record(&program(), 4.0);
            check(application.runtime(), version, &folded, own_frame);
        }
    }

    #[test]
    fn javac_from_start_to_exit() {
        for version in Java.versions() {
            let session = Session::empty();
            let mut record = session.recorder(&format!("-- {}", Java.tool(version, "javac")));
            succeed(record.args(applications::javac_arguments()));
            check(Java, version, &session.folded(), r"javac\.Main\.main\b.*JavaCompiler\.compile");
        }
    }

    #[test]
    fn tomcat() {
        check_attached(Application::Tomcat, r";java\.lang\.Thread\.run\b.*;Shop\.doGet");
    }

    #[test]
    fn h2() {
        check_attached(Application::H2, r";Database\.main\b.*;org\.h2\.command\.");
    }

    #[test]
    fn typescript_from_start_to_exit() {
        let tsc = installed("applications-node/node_modules/typescript/bin/tsc");
        for version in Node.versions() {
            let session = Session::empty();
            let mut record = session.recorder(&format!("-- {}", Node.program(version)));
            record.arg(&tsc).args("--allowJs --noResolve --lib es2020 --outDir out".split(' '));
            succeed(record.args(applications::fastify_sources()));
            check(Node, version, &session.folded(), r";executeCommandLine \(.*;emitFiles \(");
        }
    }

    #[test]
    fn fastify() {
        check_attached(Application::Fastify, r";uv_run;.*;ordersOf \(");
    }

    mod statistical {
        use stackpulse_tests::applications::{Application, Hottest};
        use stackpulse_tests::{Runtime, likely, program, repeat_if_unlucky};

        fn check_agreement(application: Application, version: &str) {
            repeat_if_unlucky(|| {
                let mut instance = application.start(version);
                instance.running.let_work(5.0);
                let mut recordings = instance.record_with_peer(&program(), 6.0);
                if application.runtime() == Runtime::Java {
                    recordings = instance.without_inlined(&program(), &recordings[1]);
                }
                let hottest = Hottest::of(application.runtime(), &recordings);
                println!("{hottest}");
                likely!(hottest.agreeing() == 20, "{application:?}\n{hottest}");
                Ok(())
            });
        }

        #[test]
        fn the_hottest_compiled_methods_are_async_profilers() {
            check_agreement(Application::H2, "25");
        }

        #[test]
        fn the_hottest_functions_are_those_of_cpu_prof() {
            check_agreement(Application::TypeScript, "26");
        }

        /// It does not know the newest Ruby.
        #[test]
        fn the_hottest_methods_are_rbspys() {
            check_agreement(Application::RDoc, "3.4");
        }
    }
}
