//! Student's t distribution.

use std::f64::consts::FRAC_PI_2;

/// With this many degrees of freedom, the distribution is the normal one within 1%.
pub const NORMAL: usize = 1000;

/// The value that |t| exceeds with probability `risk`.
pub fn critical_value(risk: f64, degrees: usize) -> f64 {
    let degrees = degrees.clamp(1, NORMAL);
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let angle = f64::midpoint(low, high);
        *(if mass_within(angle, degrees) < 1.0 - risk { &mut low } else { &mut high }) = angle;
    }
    high.tan() * (degrees as f64).sqrt()
}

/// The probability that |t| is below `tan(angle) √degrees`. For whole degrees it is a finite series
/// in the angle's cosine.
fn mass_within(angle: f64, degrees: usize) -> f64 {
    let ((sin, cos), is_odd) = (angle.sin_cos(), degrees % 2 == 1);
    let (mut sum, mut term) = (0.0, if is_odd { cos } else { 1.0 });
    for power in (degrees % 2..degrees - 1).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sin * sum) / FRAC_PI_2 } else { sin * sum }
}
