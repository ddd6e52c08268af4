//! The special functions behind Student's t and the spread of a variance.

/// From here up, the asymptotic series below are good to about 1e-14.
const SERIES_FROM: f64 = 15.0;

/// The chance that Student's t with `freedom` degrees of freedom is further from zero than `t`.
pub(super) fn two_sided_p(t: f64, freedom: f64) -> f64 {
    incomplete_beta(freedom / 2.0, 0.5, freedom / (freedom + t * t))
}

/// The t whose two-sided p is `level`.
pub(super) fn critical_t(level: f64, freedom: f64) -> f64 {
    invert_falling(|t| two_sided_p(t, freedom), level)
}

/// The x between 1e-9 and 1e9 at which `falling` equals `target`, or the nearer end.
pub(super) fn invert_falling(falling: impl Fn(f64) -> f64, target: f64) -> f64 {
    let (mut low, mut high) = (1e-9_f64, 1e9);
    while high / low > 1.0 + 1e-12 {
        let middle = (low * high).sqrt();
        if falling(middle) > target {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}

/// The regularised incomplete beta function, by its continued fraction.
fn incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    if x <= 0.0 {
        return 0.0;
    }
    // The fraction converges quickly only below the distribution's mean.
    if x > (a + 1.0) / (a + b + 2.0) {
        return 1.0 - incomplete_beta(b, a, 1.0 - x);
    }
    let numerator = |step: u32| {
        let m = f64::from(step / 2);
        if step.is_multiple_of(2) {
            m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m))
        } else {
            -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0))
        }
    };
    // Lentz's method, which needs no depth chosen in advance.
    let (mut fraction, mut c, mut d) = (1.0, 1.0, 0.0);
    for step in 1..10_000 {
        d = 1.0 / (1.0 + numerator(step) * d);
        c = 1.0 + numerator(step) / c;
        fraction *= c * d;
        if (c * d - 1.0).abs() < 1e-15 {
            break;
        }
    }
    let ln_beta = ln_gamma(a) + ln_gamma(b) - ln_gamma(a + b);
    (a * x.ln() + b * (1.0 - x).ln() - ln_beta).exp() / (a * fraction)
}

fn ln_gamma(x: f64) -> f64 {
    if x < SERIES_FROM {
        return ln_gamma(x + 1.0) - x.ln();
    }
    let tail = series(x, &[1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0]) / x;
    (x - 0.5) * x.ln() - x + 0.5 * std::f64::consts::TAU.ln() + tail
}

pub(super) fn digamma(x: f64) -> f64 {
    if x < SERIES_FROM {
        return digamma(x + 1.0) - 1.0 / x;
    }
    x.ln() - 0.5 / x - series(x, &[1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0]) / (x * x)
}

pub(super) fn trigamma(x: f64) -> f64 {
    if x < SERIES_FROM {
        return trigamma(x + 1.0) + 1.0 / (x * x);
    }
    0.5 / (x * x) + series(x, &[1.0, 1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0]) / x
}

/// `c[0] + c[1] / x² + c[2] / x⁴ + …`
fn series(x: f64, coefficients: &[f64]) -> f64 {
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum / (x * x) + coefficient)
}
