//! Targets that repeat themselves at the sampling rate.

mod statistical {
    use stackpulse_tests::{Session, likely, repeat_if_unlucky};

    #[test]
    fn a_loop_in_step_with_the_rate_gets_its_true_shares() {
        for rate in [19, 100] {
            repeat_if_unlucky(|| {
                let folded =
                    Session::with("in-step").record(&format!("-F {rate} -- ./run 3 {rate}"));
                let parts = folded.only(r"_part\b");
                let error = 100.0 * (0.2 * 0.8 / parts.total() as f64).sqrt();
                let share = parts.percent("short_part");
                likely!((share - 20.0).abs() < 3.0 * error, "{share}% at {rate} Hz:\n{folded}");
                Ok(())
            });
        }
    }

    mod full {
        use super::*;

        #[test]
        fn threads_that_work_once_a_second_get_equal_shares() {
            repeat_if_unlucky(|| {
                let folded = Session::with("every-second").record("-F 19 -- ./run 100");
                let error = 100.0 * (0.2 * 0.8 / folded.total() as f64).sqrt();
                for share in (0..5).map(|job| folded.percent(&format!(";job{job}"))) {
                    likely!((share - 20.0).abs() < 3.0 * error, "{share}%:\n{folded}");
                }
                Ok(())
            });
        }
    }
}
