//! The choice between portable and vector code. Both give the same bits.

/// The code that finds each value's bin and each row's leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// Walks each tree row by row, on any processor.
    Scalar,
    /// Tests many rows at once with AVX2. On a processor without it, the same as `Scalar`.
    Vector,
}

impl Kernel {
    /// Whether [`Kernel::Vector`] uses vector instructions on this processor.
    pub fn has_vectors() -> bool {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("avx2");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}
