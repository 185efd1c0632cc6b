//! The choice between row-by-row and vector code. Both give the same bits.
//!
//! Vector code is written once, and compiled for AVX-512, AVX2, SSE4.2 and SSE2, or for NEON. It must be inlined into the
//! `dispatch!` that picks among them, or it is compiled for none: hence its `#[inline(always)]`.

use fearless_simd::{Level, Simd};

/// The code that finds each value's bin and each row's leaves.
#[derive(Clone, Copy, Debug)]
pub enum Kernel {
    /// Takes one row at a time.
    Scalar,
    /// Tests many rows at once, with instructions that this processor has.
    Vector(Level),
}

impl Kernel {
    /// With the widest vectors that this processor has.
    pub fn fastest() -> Self {
        Self::Vector(Level::new())
    }

    /// Every kernel that this processor can run.
    pub fn all() -> Vec<Self> {
        let widest = Level::new();
        let levels = [
            #[cfg(target_arch = "x86_64")]
            widest.as_sse2().map(Simd::level),
            #[cfg(target_arch = "x86_64")]
            widest.as_sse4_2().map(Simd::level),
            #[cfg(target_arch = "x86_64")]
            widest.as_avx2().map(Simd::level),
            #[cfg(target_arch = "x86_64")]
            widest.as_avx512().map(Simd::level),
            #[cfg(target_arch = "aarch64")]
            widest.as_neon().map(Simd::level),
        ];
        let vector = levels.into_iter().flatten().map(Self::Vector);
        std::iter::once(Self::Scalar).chain(vector).collect()
    }
}
