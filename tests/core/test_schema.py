"""The one walker of schemas, on what strangers write: cycles, escapes and data that looks alike."""

import pytest

from turnfold.core.schema import inlined, is_recursive, nodes, options_of
from turnfold.core.schema.subsets import as_one_object, hoist, tidy, with_items
from turnfold.core.schema.values import means_default, unknown_fields, with_defaults

TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def holding(**fields):
    return {"type": "object", "properties": fields}


TREE = ref("Tree") | {"$defs": {"Tree": holding(left=ref("Tree"), right=ref("Tree"))}}
CIRCLE = ref("A") | {"$defs": {"A": ref("B"), "B": {"anyOf": [ref("A"), holding(x=TEXT)]}}}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (TREE, True),
        (CIRCLE, True),
        (holding(again={"$ref": "#"}), True),
        (holding(a=ref("T"), b=ref("T")) | {"$defs": {"T": TEXT, "Unused": ref("Unused")}}, False),
        (holding(a={"$ref": "elsewhere.json"}, b={"default": {"$ref": "#"}}), False),
    ],
)
def test_recursion_is_found(schema, expected):
    assert is_recursive(schema) is expected


def test_types_that_are_each_used_twice_are_looked_at_once():
    chain = {str(n): holding(a=ref(n + 1), b=ref(n + 1)) for n in range(60)}
    assert not is_recursive(ref(0) | {"$defs": chain | {"60": TEXT}})


def test_a_circle_of_references_ends_in_every_walk():
    assert any("x" in option.get("properties", ()) for option in options_of(CIRCLE, CIRCLE))
    assert as_one_object(CIRCLE)["properties"] == {"x": TEXT}
    assert inlined(CIRCLE, lambda _: False) == {"anyOf": [False, holding(x=TEXT)]}
    assert with_defaults(CIRCLE, {"x": "a"}) == {"x": "a"}
    assert unknown_fields(tidy(TREE), {"left": {"right": {"up": 1}}}) == ["$.left.right.up"]


def test_a_type_is_nested_within_itself_as_often_as_asked():
    innermost = holding(left=False, right=False)
    assert inlined(TREE, lambda _: False, times=2) == holding(left=innermost, right=innermost)


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("#/$defs/a~1b~0c%20d", TEXT),
        ("#/$defs/either/anyOf/1", TEXT),
        ("#/$defs/never", False),
        ("#/$defs/missing/deeper", {}),
    ],
)
def test_a_reference_is_a_json_pointer(reference, expected):
    definitions = {"a/b~c d": TEXT, "either": {"anyOf": [{}, TEXT]}, "never": False}
    assert inlined({"$ref": reference, "$defs": definitions}, lambda _: None) == expected


def test_data_and_names_of_fields_are_not_taken_for_schemas():
    array = {"type": "array"}
    schema = holding(items=array, default=TEXT) | {"default": array, "enum": [array]}
    assert list(nodes(schema)) == [schema, array, TEXT]
    assert with_items(schema) == schema | holding(items=array | {"items": {}}, default=TEXT)


def test_defaults_are_filled_in_at_any_depth_but_never_guessed():
    cat, dog = holding(lives={"default": 9}), holding(tricks={"default": 0})
    schema = holding(
        maybe={"anyOf": [ref("Cat"), {"type": "null"}]},
        litter={"type": "array", "items": ref("Cat")},
        pet=holding(legs={"default": 4}) | {"oneOf": [cat, dog]},
    ) | {"$defs": {"Cat": cat}}
    assert with_defaults(schema, {"maybe": {}, "litter": [{}], "pet": {}, "other": {}}) == {
        "maybe": {"lives": 9},
        "litter": [{"lives": 9}],
        "pet": {"legs": 4},
        "other": {},
    }


def test_two_different_recursive_types_of_one_name_are_refused():
    with pytest.raises(TypeError, match="two different recursive types are named Tree"):
        hoist(TREE, {"Tree": holding(up=ref("Tree"))})


def test_only_a_field_with_a_schema_has_a_default_to_ask_for():
    assert means_default({"default": 3}, 3)
    assert not means_default({"default": 3}, 3.0)
    assert not means_default(True, None)
