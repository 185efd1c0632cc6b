//! Each kernel on binned rows, and scoring from floats: 50 full trees of depth 7, 32 features, 4 arms, 10% missing.

#[path = "../tests/properties/forests.rs"]
mod forests;

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::table::Column;
use policyjob_learn::decision::choice::ArmChooser;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::numeric::kernel::Kernel;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: usize = 8192;
const FOREST: forests::Forest = forests::Forest {
    trees: 50,
    depth: 7,
    features: 32,
    arms: 4,
    bins: 64,
    categories: 0.0,
    fullness: 1.0,
    step: 1e-9,
};

fn kernels(criterion: &mut Criterion) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let scorer = FOREST.policy(&mut rng).scorer();
    let bins = FOREST.rows(ROWS, &mut rng);
    let mut group = criterion.benchmark_group("score");
    group.throughput(Throughput::Elements(ROWS as u64));
    for kernel in Kernel::all() {
        let name = format!("{kernel:?}");
        group.bench_function(name, |bencher| bencher.iter(|| scorer.score(kernel, black_box(&bins))));
    }
    group.finish();
}

/// A million rows on two threads, in batches as a job reads them: binning, trees, and the choice of arm.
fn floats(criterion: &mut Criterion) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let policy = FOREST.policy(&mut rng);
    let contract = policy.contract();
    let scorer = policy.scorer();
    let mut value = || {
        if rng.random_bool(0.1) {
            f32::NAN
        } else {
            rng.random_range(0.0..64.0)
        }
    };
    let mut batch = |_| {
        (0..FOREST.features)
            .map(|_| Column::Numbers((0..8000).map(|_| value()).collect()))
            .collect()
    };
    let batches: Vec<Vec<Column>> = (0..125).map(&mut batch).collect();
    let no_terms = TermColumns::default();
    let menu = policy.menu(&no_terms).unwrap();
    let score = |batch: &Vec<Column>| {
        let mut bins = BinMatrix::new(batch.len(), 8000);
        for (index, (feature, column)) in contract.features.iter().zip(batch).enumerate() {
            feature
                .bin(Kernel::fastest(), column, bins.column_mut(index), &mut [])
                .unwrap();
        }
        let scores = scorer.score(Kernel::fastest(), &bins);
        black_box(ArmChooser::Unlimited.choose_all(&menu, &scores, |_| Default::default()));
    };
    let on_two_threads = || {
        std::thread::scope(|scope| {
            batches
                .chunks(63)
                .for_each(|half| drop(scope.spawn(|| half.iter().for_each(score))))
        });
    };
    criterion
        .benchmark_group("score")
        .sample_size(10)
        .bench_function("floats", |bencher| bencher.iter(on_two_threads));
}

criterion_group!(benches, kernels, floats);
criterion_main!(benches);
