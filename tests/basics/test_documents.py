import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from corral.basics.documents import parse_document
from corral.basics.errors import RefusedError
from corral.spec.settings.cluster import LOCAL, ClusterSettings, read_cluster_file
from corral.spec.submission import read_submission

EXAMPLES = Path(__file__).parents[2] / "examples"
SUBMISSION = (EXAMPLES / "submission.json").read_text()


@pytest.mark.parametrize(
    "content",
    [
        SUBMISSION.encode("utf-8-sig"),
        SUBMISSION.encode("utf-16"),
        SUBMISSION.replace("\n", "\r\n").replace("  ", "\t").encode(),
        yaml.safe_dump(json.loads(SUBMISSION)).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["bom", "utf-16", "crlf and tabs", "yaml"],
)
def test_a_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "Saved.JSON").write_bytes(content)
    clean = read_submission(str(EXAMPLES / "submission.json"))
    assert read_submission(str(tmp_path / "Saved.JSON")) == clean
    assert clean.generation_params.best_of == 8


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1, "a": 2}', "given twice"),
        ("a: 1\na: 2", "given twice"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("[" * 100_000, "levels deep"),
        ("a: " + "[" * 21, "levels deep"),
        ("a: " + "[" * 100_000, "levels deep|nesting depth"),
        ("a: [1\nb: 2", "line 2"),
        ("a: !!python/object/apply:os.getcwd []", "not valid"),
        ("", "one mapping"),
        ("#" * 2**20 + "\na: 1", "1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused_with_its_cause(content, cause, tmp_path):
    (tmp_path / "it.yaml").write_text(content)
    with pytest.raises(RefusedError, match=cause):
        read_submission(str(tmp_path / "it.yaml"))


@given(st.binary() | st.text("ab:-[]{},\"'&*!?|>#\n 1").map(str.encode))
def test_any_bytes_give_a_mapping_or_a_refusal(content):
    try:
        assert isinstance(parse_document(content, "it"), dict)
    except RefusedError as error:
        assert error.remedy


def test_a_url_s_revision_is_taken_unless_one_is_given():
    url = " https://huggingface.co/acme/story/tree/v2 "
    assert read_submission(url).model_revision == "v2"
    assert read_submission(url, model_revision="v3").model_revision == "v3"


def test_local_samples_less_than_a_gpu_cluster_and_a_file_overrides_either():
    quick, h200 = (read_cluster_file(EXAMPLES / f"cluster-{n}.yaml") for n in ("quick", "h200"))
    assert [each.policy.stress.requests for each in (quick, LOCAL, h200)] == [3, 10, 30]
    assert quick.policy.stress.concurrency == LOCAL.policy.stress.concurrency


def test_a_choice_may_be_in_any_letter_case(tmp_path):
    clean = EXAMPLES / "cluster-h200.yaml"
    text = clean.read_text().replace("nvidia", "NVIDIA").replace("kserve", "KServe")
    (tmp_path / "c.yaml").write_text(text)
    assert read_cluster_file(tmp_path / "c.yaml") == read_cluster_file(clean)
    assert ClusterSettings(name="local", kind="Local") == LOCAL
    assert read_submission("acme/story", quantization="FP8").quantization == "fp8"


def test_a_kserve_cluster_names_all_that_it_lacks():
    with pytest.raises(ValueError, match=r"s3://; gpu\.vendor.*gpu\.memory_gib; gpu\.per_node"):
        ClusterSettings(name="bare", kind="kserve")


def test_a_cluster_file_with_a_secret_is_refused_without_repeating_it(tmp_path):
    (tmp_path / "c.yaml").write_text("name: c\nhub: {token: a-marked-secret}")
    with pytest.raises(RefusedError, match=r"hub\.token") as refused:
        read_cluster_file(tmp_path / "c.yaml")
    assert "a-marked-secret" not in str(refused.value)


def test_a_removed_setting_is_refused_with_its_replacement(tmp_path):
    (tmp_path / "c.yaml").write_text("name: c\nkserve: {weights_loading: Initializer}")
    with pytest.raises(RefusedError, match=r"kserve\.weights_loading: .* write `fetch`"):
        read_cluster_file(tmp_path / "c.yaml")


def cluster_with(tmp_path, policy):
    (tmp_path / "c.yaml").write_text(f"name: c\npolicy: {policy}", encoding="utf-8")
    return read_cluster_file(tmp_path / "c.yaml").policy


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        (
            "{arena: {retirement: {battle_quota: 5.000}}}",
            "battle_quota: 5.000 is ambiguous; write 5 or 5000",
        ),
        (
            "{deadlines: {upload_seconds: 7.200}}",
            "upload_seconds: 7.200 is ambiguous; write 7.2 or 7200",
        ),
        ("{stress: {concurrency: [4, true]}}", "concurrency.1: must be a number"),
        ("{deadlines: {upload_seconds: 1:30}}", "upload_seconds: Input should be a valid number"),
        ("{watch: [{model_repo: a/b, gpus: yes}]}", "gpus: Input should be a valid integer"),
        ("{arena: {anchor: \u201ca_12345_v1\u201d}}", "line 2 has curly quotes"),
        ("{internal_developers: [\u2018bo\u2019]}", "line 2 has curly quotes"),
        ("{internal_developers: [" + "a," * 200_000 + "]}", "100,000 keys and values"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_could_be_misread_is_refused(tmp_path, policy, problem):
    with pytest.raises(RefusedError, match=problem):
        cluster_with(tmp_path, policy)


def test_a_field_reads_its_value_as_its_author_meant_it(tmp_path):
    watch = "{model_repo: a/b, model_revision: 2026-01-02, developer_uid: no, dedicated: yes,"
    watch += " generation_params: {temperature: 1.000, max_output_tokens: 064}}"
    [read] = cluster_with(tmp_path, f"{{watch: [{watch}]}}").watch
    assert (read.model_revision, read.developer_uid, read.dedicated) == ("2026-01-02", "no", True)
    assert (read.generation_params.temperature, read.generation_params.max_output_tokens) == (1, 64)
    names = cluster_with(tmp_path, "{internal_developers: [007, 0x1f, 1_0, =]}").internal_developers
    assert names == ("007", "0x1f", "1_0", "=")
    assert parse_document(b"defaultMode: 0444", "A manifest") == {"defaultMode": 0o444}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ("'model_name': None", "not JSON: line 1 has Python's None"),
        ("'generation_params': {'stopping_words': ['\\n']}", "not JSON: .* backslash"),
        ('"model_name": \u201cStory\u201d', "not JSON: .* curly quotes"),
        ('"gpus": true', "gpus: must be a number"),
        ('"generation_params": {"max_input_tokens": 1.024}', "max_input_tokens"),
        ('"gpus": 2.000', "2.000 is ambiguous"),
    ],
)
def test_broken_json_is_not_passed_off_as_yaml(tmp_path, fields, problem):
    path = tmp_path / "it.json"
    path.write_text(f'{{"model_repo": "a/b", {fields}}}', encoding="utf-8")
    with pytest.raises(RefusedError, match=problem):
        read_submission(str(path))
    path.write_text("{'model_repo': 'a/b', gpus: 2,}")  # Untidy, but it can mean only one thing.
    assert read_submission(str(path)).gpus == 2
