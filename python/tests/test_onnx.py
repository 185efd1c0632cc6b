"""An ONNX model gives scoring's arm and scores, in ONNX Runtime and in its JavaScript build."""

import subprocess
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import awkward
import engines
import policyjob
from awkward import CALL, LEARNERS, MAIL, actions, differing, later_rows, policy_of

CASES = [(learner, "amount") for learner in LEARNERS] + [("Auto", "bought"), ("Auto", "spend")]
SMALL_FOREST = {"kind": "Forest", "trees": 10}


def input_names(model: bytes) -> set[str]:
    return {wanted.name for wanted in onnxruntime.InferenceSession(model).get_inputs()}


@pytest.mark.parametrize(("learner", "outcome"), CASES)
def test_every_learner_gives_scorings_arm_and_scores(learner: str, outcome: str) -> None:
    policy = policy_of(learner, outcome)
    model = policy.to_onnx()
    onnx.checker.check_model(model, full_check=True)
    table = later_rows(policy)
    expected = actions(policy, table)

    found, scores = engines.in_onnx_runtime(model, table)
    assert differing(found, expected) == []
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, np.column_stack(awkward.scored(policy, table).columns[1:4]), rtol=1e-6)
    assert differing(engines.in_javascript(model, table), expected) == []


def test_terms_are_worked_out_from_their_columns() -> None:
    decision = {
        "outcomeValue": 'coalesce(1 + abs("order") / 7, 1)',
        "costs": {MAIL: "CASE WHEN flag THEN 0.0123 ELSE least(0.2345, greatest(b0, 0)) END", CALL: 0.0345},
        "costsPerOutcome": {CALL: 0.21},
        "eligible": {
            MAIL: "region NOT IN ('back\\slash\\', 'a') OR \"order\" IN (1, 2)",
            CALL: "seen IS NOT NULL AND NOT (seen < '2022-03-01' AND store <> 's1')",
        },
    }
    policy = awkward.train(learner=SMALL_FOREST, decision=decision).policy
    model = policy.to_onnx()
    table = later_rows(policy)
    assert input_names(model) == {*awkward.FEATURES, "seen"}
    assert differing(engines.in_onnx_runtime(model, table)[0], actions(policy, table)) == []
    assert differing(engines.in_javascript(model, table), actions(policy, table)) == []


def test_what_cannot_be_carried_becomes_an_input_and_is_named() -> None:
    derive = {"twice": '2 * "order"'}
    decision = {"eligible": {MAIL: "starts_with(store, 's1')"}}
    policy = awkward.train(learner=SMALL_FOREST, features=["twice", "b0"], derive=derive, decision=decision).policy
    with pytest.warns(policyjob.PolicyJobWarning) as caught:
        model = policy.to_onnx()
    assert '"twice" must hold 2 * "order"' in str(caught[0].message)
    assert "must hold 1 where starts_with(store, 's1')" in str(caught[1].message)

    table = later_rows(policy)
    table = table.append_column("twice", pc.multiply(table["order"], 2))
    table = table.append_column(f"decision.eligible.{MAIL}", pc.starts_with(table["store"], "s1"))
    assert input_names(model) == {"twice", "b0", f"decision.eligible.{MAIL}"}
    assert differing(engines.in_onnx_runtime(model, table)[0], actions(policy, table)) == []


def test_a_budgets_price_is_an_optional_input() -> None:
    table = awkward.experiment().slice(0, 2000).select(awkward.FEATURES)
    result = awkward.train(learner=SMALL_FOREST, decision={"costs": {MAIL: 0.1, CALL: 0.2}, "budget": 100}, score=table)
    with pytest.warns(policyjob.PolicyJobWarning) as caught:
        model = result.policy.to_onnx()
    assert "ONNX cannot cap the spend" in str(caught[0].message)
    tied = differing(engines.in_onnx_runtime(model, table)[0], result.scores["action"].to_pylist())
    assert len(tied) <= result.summary["tiedRows"] < 20

    session = onnxruntime.InferenceSession(model)
    free = engines.onnx_inputs(session, table) | {"decision.budget": np.zeros(1, np.float32)}
    assert list(session.run(["action"], free)[0]) == actions(result.policy, table)


def test_a_policy_that_fell_back_gives_its_arm_to_the_eligible() -> None:
    decision = {"fallback": "BestArm", "eligible": {CALL: "flag"}}
    noise = {"noise": "date_part('hour', seen)", "gain": "amount + CASE WHEN length(arm) > 12 THEN 5 ELSE 0 END"}
    policy = awkward.train(features="noise", derive=noise, outcome="gain", decision=decision).policy
    assert awkward.file_of(policy)["decision"]["onlyArm"] == policy.arms.index(CALL)
    table = later_rows(policy).append_column("noise", pa.array([1.0] * 3000))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", policyjob.PolicyJobWarning)
        assert engines.in_onnx_runtime(policy.to_onnx(), table)[0] == actions(policy, table)


def test_the_command_writes_the_same_exports() -> None:
    policy = policy_of("Tree")
    policy.save("policy.json")
    export = [sys.executable, "-m", "policyjob", "export", "policy.json"]
    subprocess.run([*export, "--format", "onnx", "--output", "policy.onnx"], check=True)
    with open("policy.onnx", "rb") as file:
        assert file.read() == policy.to_onnx()
    assert subprocess.check_output([*export, "--dialect", "spark"], text=True) == policy.to_sql("spark") + "\n"
    for wrong in (["--format", "onnx"], ["--format", "onnx", "-o", "x", "--dialect", "spark"], ["--dialect", "oracle"]):
        assert subprocess.run([*export, *wrong], capture_output=True).returncode == 2
