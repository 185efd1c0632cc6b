//! What the cluster tests share: kubectl, the operator, and a tenant for each test.

mod kubectl;
mod operator;
mod tenant;
mod workers;

pub use self::kubectl::{
    force_delete, get, items, kubeconfig, kubectl, kubectl_succeeds, name, names, succeeded, text, try_kubectl,
};
pub use self::operator::{SYSTEM, await_operator, leader, metric, metric_sum, system_pods};
pub use self::tenant::TestTenant;
pub use self::workers::{assert_adopted, workers};
