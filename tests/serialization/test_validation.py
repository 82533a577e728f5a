"""A damaged or edited file raises ValueError from `load`; a reformatted one is the same model."""

import hashlib
import json
import pickle
import warnings
from contextlib import suppress

import numpy as np
import pytest
from support.stored_models import FIXTURE_DIRECTORY, STORED_MODELS, X, Y

import polyreg
from polyreg._serialization.json_codec import decode_value, encode_value


def read_saved_document(model, path):
    polyreg.save(model, path, include_statistics=True)
    return json.loads(path.read_text())


def write_with_checksum(document, path):
    content = {key: value for key, value in document.items() if key != "checksum"}
    if document["version"] == 1:
        text = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
    else:
        text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(content | {"checksum": hashlib.sha256(text.encode()).hexdigest()}))


def iter_fields(record):
    """Yield (record, key) for each field of `record` and of the records within it."""
    for key, value in record.items():
        yield record, key
        if isinstance(value, dict) and "$type" not in value:
            yield from iter_fields(value)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_damaged_text_is_rejected(version, path):
    document = json.loads((FIXTURE_DIRECTORY / version / "lasso.json").read_text())
    text = json.dumps(document)
    for damaged_text, message in [
        (text[:-200], "damaged"),
        ("", "damaged"),
        ("[" * 100_000, "damaged"),
        (text.replace('"degree": 2', '"degree": 3'), "checksum"),
        (text.replace("AAAA", "AABA", 1), "checksum"),
        ('{"a": 1}', "not a polyreg model"),
        (json.dumps(document | {"version": 99}), "version 99, which is newer"),
        (json.dumps(document | {"version": "2"}), "not a format version"),
    ]:
        path.write_text(damaged_text)
        with pytest.raises(ValueError, match=f"cannot load .*model.json: .*{message}"):
            polyreg.load(path)


@pytest.mark.parametrize("shape", [[0], [0, 0], [1, 0], [2, 0]])
def test_empty_gram_matrix_in_format_1_is_rejected(shape, path):
    document = json.loads((FIXTURE_DIRECTORY / "v1" / "regression.json").read_text())
    document["state"]["solution"]["summary"]["upper"] |= {"shape": shape, "data": ""}
    write_with_checksum(document, path)
    with pytest.raises(ValueError, match="upper_triangle must have shape"):
        polyreg.load(path)


@pytest.mark.parametrize("name", STORED_MODELS)
def test_every_array_is_checked_for_shape_and_dtype(name, path):
    document = read_saved_document(STORED_MODELS[name][0](), path)
    arrays = [
        (record, key, record[key])
        for record, key in iter_fields(document["state"])
        if isinstance(record[key], dict) and record[key].get("$type") == "array"
    ]
    for record, key, node in arrays:
        array = decode_value(node)
        replacements = [array[None]]
        if key != "labels":
            replacements.append(np.zeros(array.shape, np.float32))
        if key != "loss_curve":
            replacements += [array[:0], array[..., :0]]
        for replacement in replacements:
            record[key] = encode_value(replacement)
            write_with_checksum(document, path)
            with pytest.raises(ValueError, match="damaged"):
                polyreg.load(path)
        record[key] = node


@pytest.mark.parametrize("name", ["regression_stream", "lasso_cv", "sgd", "features"])
def test_edited_scalar_is_rejected_or_usable(name, path):
    """Whatever `load` accepts, later calls may only succeed or raise ValueError."""
    document = read_saved_document(STORED_MODELS[name][0](), path)
    rejected_count = 0
    for record, key in list(iter_fields(document["state"])):
        original = record[key]
        for replacement in (None, -1, 0, 7, 2**40, "all", True, []):
            record[key] = replacement
            write_with_checksum(document, path)
            try:
                model = polyreg.load(path)
            except ValueError:
                rejected_count += 1
                continue
            calls = {"predict": [X], "transform": [X], "summary": [], "partial_fit": [X, Y]}
            for method_name, arguments in calls.items():
                if hasattr(model, method_name):
                    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                        getattr(model, method_name)(*arguments)
        record[key] = original
    assert rejected_count > 40


@pytest.mark.parametrize(
    "class_name", ["PolynomialSGD", "PolynomialClassifier", "StandardScaler", "save", "os"]
)
def test_class_must_match_state(class_name, path):
    document = read_saved_document(polyreg.PolynomialRidge().fit(X, Y), path)
    write_with_checksum(document | {"class": class_name, "parameters": {}}, path)
    with pytest.raises(ValueError, match="damaged"):
        polyreg.load(path)


def test_object_dtype_is_rejected(path):
    document = read_saved_document(polyreg.PolynomialRidge().fit(X, Y), path)
    document["state"]["solution"]["polynomial"]["coefficients"]["dtype"] = "O"
    write_with_checksum(document, path)
    with pytest.raises(ValueError, match="not a supported dtype"):
        polyreg.load(path)


def test_pickle_from_newer_format_is_rejected():
    state = polyreg.PolynomialRidge().__getstate__()
    state["_polyreg"]["version"] = 99
    with pytest.raises(ValueError, match="upgrade polyreg"):
        polyreg.PolynomialRidge().__setstate__(state)


def parse_as_integer_if_possible(text):
    return int(float(text)) if float(text).is_integer() else float(text)


NUMBER_REWRITES = {
    "integers_as_floats": {"parse_int": float},
    "floats_as_integers": {"parse_float": parse_as_integer_if_possible},
}


@pytest.mark.parametrize("rewrite", NUMBER_REWRITES)
@pytest.mark.parametrize("name", ["sgd", "ridge_cv", "lasso_cv", "elastic_net", "features"])
def test_rewritten_numbers_give_the_same_model(name, rewrite, path):
    polyreg.save(STORED_MODELS[name][0](), path, include_statistics=True)
    expected = pickle.dumps(polyreg.load(path))
    path.write_text(json.dumps(json.loads(path.read_text(), **NUMBER_REWRITES[rewrite]), indent=2))
    assert pickle.dumps(polyreg.load(path)) == expected


@pytest.mark.parametrize("rewrite", NUMBER_REWRITES)
@pytest.mark.parametrize("name", ["regression", "sgd", "ridge_cv", "lasso_cv", "lasso"])
def test_rewritten_numbers_in_format_1_give_the_same_model(name, rewrite, path):
    fixture_path = FIXTURE_DIRECTORY / "v1" / f"{name}.json"
    path.write_text(json.dumps(json.loads(fixture_path.read_text(), **NUMBER_REWRITES[rewrite])))
    models = [polyreg.load(path), polyreg.load(fixture_path)]
    np.testing.assert_array_equal(models[0].predict(X), models[1].predict(X))
    if name != "ridge_cv":  # its splitter was not saved
        np.testing.assert_array_equal(models[0].fit(X, Y).coef_, models[1].fit(X, Y).coef_)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reformatted_file_opens(version, encoding, path):
    fixture_path = FIXTURE_DIRECTORY / version / "lasso.json"
    document = json.loads(fixture_path.read_text())
    text = json.dumps(dict(reversed(document.items())), indent="\t", ensure_ascii=False)
    path.write_text(text, encoding, newline="\r\n")
    expected = polyreg.load(fixture_path).predict(X)
    np.testing.assert_array_equal(polyreg.load(path).predict(X), expected)
