"""Each dialect picks scoring's arm in its own engine. Those with no engine here are read by an outside parser."""

from datetime import timedelta
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sqlglot

import awkward
import engines
import policyjob
from awkward import CALL, LEARNERS, MAIL, OUTCOMES, actions, differing, later_rows, policy_of
from conftest import Engine

# Each would differ in some engine, or fail there, if it were copied as it stands.
DERIVED = {
    "ratio": '7 / "order" + "order" / 2',
    "logs": 'coalesce(ln(b0), sqrt(-b0), 0) + coalesce(log10("order"), log2(4))',
    "shaped": "round(b0, 1) + trunc(b0) + ceil(b0) - floor(b0) + power(b0, 2) + exp(-abs(b0))",
    "extreme": 'greatest(b0, "order" - 4) - least(b0, NULL, 1)',
    "age": "'2024-01-01' - joined",
    "calendar": "date_part('dow', joined) + date_part('quarter', joined) + date_part('doy', seen) / 100",
    "clock": "date_part('hour', seen) + date_part('day', seen) + date_part('month', seen) + date_part('year', seen)",
    "initial": "upper(left(region, 1)) || concat('''', right(store, 1), NULL)",
    "kind": "CASE WHEN region LIKE 'a%' OR region ILIKE 'IT%' THEN 'x' "
    "WHEN ends_with(store, '1') THEN substr(region, 2, 2) END",
    "marked": "flag IS NOT TRUE AND \"order\" NOT BETWEEN 2 AND 4 OR starts_with(region, 'b')",
    "counted": "CAST(flag AS DOUBLE) + length(replace(region, 'a', '')) + nullif(\"order\", 3)",
    "same": "region IS DISTINCT FROM 'a'",
    "renamed": "joined",
}
TERMS = {
    "outcomeValue": 'coalesce(1 + abs("order") / 7, 1)',
    "costs": {MAIL: "CASE WHEN flag THEN 0.0123 ELSE 0.2345 END", CALL: 0.0345},
    "costsPerOutcome": {CALL: 0.21},
    "eligible": {MAIL: "region NOT IN ('back\\slash\\', '${env:HOME}')", CALL: "joined >= '2022-03-01' AND b0 <> 0"},
}


@cache
def policy_with_sql() -> policyjob.Policy:
    learner = {"kind": "Forest", "trees": 20, "maxDepth": 5, "featureShare": 0.2}
    return awkward.train(derive=DERIVED, features=list(DERIVED), learner=learner, decision=TERMS).policy


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_gives_scorings_arm(learner: str, dialect: Any, engine: Engine) -> None:
    policy = policy_of(learner)
    table = later_rows(policy)
    assert differing(engine(policy.to_sql(dialect), table), actions(policy, table)) == []


@pytest.mark.parametrize("outcome", ["bought", "spend"])
def test_every_link_gives_scorings_arm(outcome: str, dialect: Any, engine: Engine) -> None:
    policy = policy_of("Auto", outcome)
    assert awkward.file_of(policy)["baseline"]["link"] == OUTCOMES[outcome]
    table = later_rows(policy)
    assert differing(engine(policy.to_sql(dialect), table), actions(policy, table)) == []


@pytest.mark.parametrize("engine", [engines.in_duckdb, engines.in_sqlite])
def test_standard_sql_tells_infinity_from_missing(engine: Engine) -> None:
    policy = policy_of("Auto")
    table = later_rows(policy)
    assert differing(engine(policy.to_sql(), table), actions(policy, table)) == []


def test_derived_features_and_terms_mean_the_same(dialect: Any, engine: Engine) -> None:
    policy = policy_with_sql()
    table = later_rows(policy)
    split_on = {
        node["branch"]["split"]["feature"]
        for tree in awkward.file_of(policy)["trees"]
        for node in tree
        if "branch" in node
    }
    assert len(split_on) == len(DERIVED)
    assert differing(engine(policy.to_sql(dialect), table), actions(policy, table)) == []


def test_spark_gives_the_same_with_ansi_mode_off(spark: Any) -> None:
    policy = policy_with_sql()
    table = later_rows(policy)
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", "false")
    assert differing(engines.in_spark(session, policy.to_sql("spark"), table), actions(policy, table)) == []


def test_limits_apply_their_prices_and_say_so(dialect: Any, engine: Engine) -> None:
    table = awkward.experiment().slice(0, 2000).select(awkward.FEATURES)
    decision = {"costs": {MAIL: 0.1, CALL: 0.2}, "budget": 100, "capacity": {CALL: 150}}
    result = awkward.train(learner={"kind": "Forest", "trees": 10}, decision=decision, score=table)
    with pytest.warns(policyjob.PolicyJobWarning, match="cannot cap|ties"):
        sql = result.policy.to_sql(dialect)
    tied = differing(engine(sql, table), result.scores["action"].to_pylist())
    assert len(tied) <= result.summary["tiedRows"] < 20


def test_a_missing_column_is_an_error_in_sqlite() -> None:
    policy = policy_of("Forest")
    with pytest.raises(Exception, match="no such column: region"):
        engines.in_sqlite(policy.to_sql("sqlite"), later_rows(policy).drop_columns("region"))


def test_what_an_engine_would_work_out_differently_is_refused_by_name() -> None:
    policy = awkward.train(learner={"kind": "Tree"}, decision={"eligible": {MAIL: '"order" % 2 = 0'}}).policy
    with pytest.raises(policyjob.JobError, match=r"decision\.eligible\..*cannot be written for postgres: it uses %"):
        policy.to_sql("postgres")


@pytest.mark.parametrize("warehouse", ["bigquery", "snowflake"])
def test_an_outside_parser_finds_names_and_categories_as_they_are(warehouse: Any) -> None:
    for policy in (policy_of("Auto", "bought"), policy_of("Forest"), policy_with_sql()):
        (query,) = sqlglot.parse(f"SELECT {policy.to_sql(warehouse)} FROM data", read=warehouse)
        assert query is not None
        texts = {literal.this for literal in query.find_all(sqlglot.exp.Literal) if literal.is_string}
        columns = {column.name.lower() for column in query.find_all(sqlglot.exp.Column)}
        assert texts >= set(policy.arms)
        assert columns >= set(policy.columns)
        if policy != policy_with_sql():
            assert texts >= set(awkward.REGIONS)


def test_categories_that_are_no_text_match_in_any_type(dialect: Any, engine: Engine) -> None:
    types = {"order": "Category", "flag": "Category", "noon": "Category"}
    table = awkward.experiment()
    table = table.append_column("noon", pc.add(pc.floor_temporal(table["seen"], unit="month"), timedelta(hours=12)))
    roles: dict[str, Any] = {"treatment": "arm", "control": awkward.CONTROL, "outcome": "amount"}
    decision = {"eligible": {MAIL: "\"order\" <> '1'"}}
    learner = {"kind": "Forest", "trees": 10}
    policy = policyjob.train(
        table, features=list(types), types=types, learner=learner, decision=decision, **roles
    ).policy
    as_floats = table.select(["flag", "noon"]).append_column("order", table["order"].cast(pa.float64()))
    assert differing(engine(policy.to_sql(dialect), as_floats), actions(policy, table)) == []


def test_a_moment_with_an_offset_is_taken_in_utc(postgres: Any) -> None:
    policy = awkward.train(features="seen", learner={"kind": "Forest", "trees": 10}).policy
    table = awkward.experiment().select(["seen"])
    expected = actions(policy, table)
    texts = pa.table({"seen": table["seen"].cast(pa.timestamp("us", "+09:00")).cast(pa.string())})
    texts = pa.table({"seen": pc.replace_substring(texts["seen"], "+0900", "+09:00")})
    assert differing(engines.in_sqlite(policy.to_sql("sqlite"), texts), expected) == []
    assert differing(engines.in_duckdb(policy.to_sql("duckdb"), texts), expected) == []

    engines.load_into_postgres(postgres, texts)
    with postgres.transaction(force_rollback=True):
        postgres.execute("ALTER TABLE data ALTER seen TYPE timestamptz USING seen::timestamptz")
        postgres.execute("SET LOCAL timezone = 'America/New_York'")
        assert differing([arm for (arm,) in postgres.execute(engines.query(policy.to_sql("postgres")))], expected) == []
