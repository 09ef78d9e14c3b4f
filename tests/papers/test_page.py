import json

from gatewise.papers.results import Claim, MetricRow
from tools import reproduction


def test_reproduction_page_is_up_to_date():
    page = reproduction.PAGE.read_text(encoding="utf-8")
    assert page == reproduction.render_page(), "run: python -m tools.reproduction"


def test_result_files_record_their_command_and_no_reduced_run_refutes_a_claim():
    runs = [json.loads(file.read_bytes()) for file in reproduction.RESULTS.glob("*.json")]
    assert runs
    assert all(run["command"].startswith(f"gatewise reproduce {run['experiment']}") for run in runs)
    assert not [c for run in runs for c in run["claims"] if c["reduced"] and c["statement"] == "does not hold"]


def test_reproduction_page_marks_protocols_that_were_not_run(tmp_path):
    assert "Not run. The command is `gatewise reproduce gait --protocol fair`." in reproduction.render_page(tmp_path)


def test_result_files_round_trip_through_the_schemas():
    for file in reproduction.RESULTS.glob("*.json"):
        run = json.loads(file.read_bytes())
        assert [MetricRow.from_json(row).to_json() for row in run["rows"]] == run["rows"]
        assert [Claim.from_json(claim).to_json() for claim in run["claims"]] == run["claims"]
