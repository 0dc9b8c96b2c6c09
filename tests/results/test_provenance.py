import pickle
from datetime import UTC, date, datetime

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fidjax
from tests.helpers import noting

pytestmark = noting("rows have no target")

QUICK = {"sensitive": ["age", "sex"], "ignore": ["sex", "race"], "method": "marginal", "sizes": "auto", "checks": ()}


@pytest.fixture(scope="module")
def case(loans):
    table = loans[0].assign(repaid=loans[1])
    return table, LogisticRegression().fit(table[["age", "income", "debt"]], table["repaid"])


def hashes(table, model, **options):
    info = fidjax.audit(table, "repaid", model=model, notion="grad", **QUICK, **options).info
    return info["data_hash"], info["model_hash"]


@pytest.mark.slow
def test_the_hashes_follow_the_content_and_not_the_route(case, tmp_path):
    table, model = case
    data, outputs = hashes(table, model)
    table.to_parquet(path := tmp_path / "loans.parquet")
    assert hashes(path, pickle.loads(pickle.dumps(model)), chunk_rows=700) == (data, outputs)
    assert hashes(table[table.columns[::-1]].astype({"age": float, "sex": "category"}), model) == (data, outputs)
    last = table.index == len(table) - 1
    changed = [
        table.assign(debt=table["debt"].mask(last, np.nextafter(table["debt"], 9))),
        table.assign(debt=table["debt"].mask(table.index < 2, -table["debt"])),
        table.assign(sex=table["sex"].mask(last)),
        table.assign(repaid=table["repaid"].mask(last)),
        table[::-1],
    ]
    assert len({data, *(hashes(own, model)[0] for own in changed)}) == 1 + len(changed)
    other = LogisticRegression(C=0.1).fit(table[["age", "income", "debt"]], table["repaid"])
    assert np.equal(hashes(table, other), (data, outputs)).tolist() == [True, False]


def test_an_audit_records_its_date_target_and_settings(case):
    info = fidjax.audit(case[0], "repaid", model=case[1], threshold=0.4, target_class="no", **QUICK).info
    assert (datetime.now(UTC).date() - date.fromisoformat(info["date"])).days in (0, 1)
    assert (info["target"], info["target_class"]) == ("repaid", "no")
    recorded = {name: info["settings"][name] for name in ("y", "ignore", "threshold", "model")}
    assert recorded == {"y": "repaid", "ignore": ["sex", "race"], "threshold": 0.4, "model": "fitted"}
