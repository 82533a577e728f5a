"""NumPy is the only required dependency; each optional one is imported on use."""

from support.processes import run_script


def test_optional_dependencies_are_imported_on_use():
    code = """
        optional_modules = ["sklearn", "scipy", "pandas", "polars", "matplotlib", "tqdm", "dask"]
        assert not set(optional_modules) & set(sys.modules)
        sys.modules.update(dict.fromkeys(optional_modules))  # None makes each import fail.
        x = np.arange(9.0)
        model = polyreg.PolynomialRegression().fit(x, np.sin(x))
        model.equation()
        model.coef_stderr_
        polyreg.PolynomialLassoCV().fit(x, x).score(x, x)
        for use_optional_feature in (
            model.summary,
            lambda: polyreg.plot.fit(model, x, x),
            lambda: polyreg.dask,
            lambda: polyreg.PolynomialRidge(verbose=True).fit(x, x),
        ):
            try:
                use_optional_feature()
            except ImportError as error:
                print(repr(str(error)))
    """
    messages = run_script(code).splitlines()
    expected = [("scipy", "stats"), ("matplotlib", "plot"), ("dask", "dask"), ("tqdm", "progress")]
    for message, (library, extra) in zip(messages, expected, strict=True):
        assert f" {library}," in message
        assert f"[{extra}]" in message
