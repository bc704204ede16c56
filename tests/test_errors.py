from polyamp.errors import suggest_name


def test_suggestion_ignores_letter_case():
    assert suggest_name("PRISE", ["size", "Price"]) == " Did you mean 'Price'?"
    assert suggest_name("weight", ["size", "Price"]) == ""
