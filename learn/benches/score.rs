//! The vector kernel beside the row-by-row one: 50 full trees of depth 7, 32 features, 4 arms, 10% missing.

#[path = "../tests/properties/forests.rs"]
mod forests;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use policyjob_learn::score::Kernel;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 8192;

fn kernels(criterion: &mut Criterion) {
    assert!(Kernel::has_vectors(), "this processor has no AVX2, so there is nothing to compare");
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let forest =
        forests::Forest { trees: 50, depth: 7, features: 32, arms: 4, bins: 64, categories: 0.0, fullness: 1.0 };
    let (scorer, bins) = (forest.policy(&mut rng).scorer(), forest.rows(ROWS, &mut rng));
    let mut group = criterion.benchmark_group("score");
    group.throughput(Throughput::Elements(ROWS as u64));
    for (name, kernel) in [("row-by-row", Kernel::Scalar), ("vector", Kernel::Vector)] {
        group.bench_function(name, |bencher| bencher.iter(|| scorer.score(kernel, black_box(&bins))));
    }
    group.finish();
}

criterion_group!(benches, kernels);
criterion_main!(benches);
