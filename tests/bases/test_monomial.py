import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from polyamp.bases.monomial import MonomialBasis

all_terms = st.builds(MonomialBasis, st.integers(1, 5), st.integers(1, 4), st.booleans())


def expansion(terms):
    return PolynomialFeatures(
        terms.degree, interaction_only=terms.interaction_only, include_bias=False
    )


@given(all_terms)
def test_columns_names_and_products_match_scikit_learn(terms):
    rng = np.random.default_rng(0)
    X, coef, values = (rng.normal(size=s) for s in [(9, terms.n_features), len(terms), 9])
    dense = expansion(terms).fit(X)
    names = [f"x{i}" for i in range(terms.n_features)]
    assert terms.get_term_names(names) == list(dense.get_feature_names_out())
    assert_allclose(terms.compute_columns(X), dense.transform(X))
    assert_allclose(terms.evaluate_function(X, coef), dense.transform(X) @ coef)
    assert_allclose(terms.apply_adjoint(X, values), values @ dense.transform(X))


@given(all_terms)
def test_raw_coefficients_give_the_same_polynomial(terms):
    rng = np.random.default_rng(1)
    X, coef = rng.normal(size=(9, terms.n_features)), rng.normal(size=len(terms))
    origin = rng.normal(size=terms.n_features)
    raw, intercept = terms.to_raw(coef, np.array(2.0), origin)
    expand = expansion(terms).fit_transform
    assert_allclose(expand(X) @ raw + intercept, expand(X - origin) @ coef + 2)


@given(all_terms)
def test_slopes_match_finite_differences(terms):
    rng = np.random.default_rng(2)
    X, coef = rng.normal(size=(4, terms.n_features)), rng.normal(size=len(terms))
    expand = expansion(terms).fit_transform
    steps = 1e-5 * np.eye(terms.n_features)
    expected = [(expand(X + step) - expand(X - step)) @ coef / 2e-5 for step in steps]
    assert_allclose(terms.compute_gradient(X, coef), np.transpose(expected), atol=1e-6)


@given(st.lists(st.text("ab ^2`", max_size=4), min_size=1, max_size=5, unique=True))
def test_names_are_unique_whatever_the_columns_are_called(features):
    names = MonomialBasis(len(features), 3).get_term_names(features)
    assert len(set(names)) == len(names)


def test_groups_are_named_by_their_exponents():
    terms = MonomialBasis(3, 3)
    group = dict(
        zip(terms.get_term_names("abc"), np.array(terms.group_names)[terms.group], strict=True)
    )
    assert [group[name] for name in ["a", "b^2", "a c", "c^3", "a b^2", "a b c"]] == [
        *("linear", "square", "cross", "x^3", "x^2 y", "x y z")
    ]


@given(st.lists(st.booleans(), min_size=1, max_size=5), st.integers(1, 4), st.booleans())
def test_features_in_level_groups_are_in_no_product(additive, degree, interaction_only):
    rng, n = np.random.default_rng(3), len(additive)
    groups = tuple("store levels" if flag else "" for flag in additive)
    basis = MonomialBasis(n, degree, interaction_only, groups)
    X, coef, origin = rng.normal(size=(6, n)), rng.normal(size=len(basis)), rng.normal(size=n)
    dense = expansion(basis).fit(X)
    used = (dense.powers_.sum(axis=1) == 1) | ~dense.powers_[:, additive].any(axis=1)
    assert_allclose(basis.compute_columns(X), dense.transform(X)[:, used])
    assert_allclose(basis.apply_adjoint(X, X[:, 0]), X[:, 0] @ dense.transform(X)[:, used])
    raw, intercept = basis.to_raw(coef, np.array(0.0), origin)
    assert_allclose(
        basis.evaluate_function(X, raw) + intercept, basis.evaluate_function(X - origin, coef)
    )
    assert [basis.group_names[group] for group in basis.group[:n]] == [
        g or "linear" for g in groups
    ]
    assert np.bincount(basis.group, minlength=len(basis.group_names)).all()
