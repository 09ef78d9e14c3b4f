from dataclasses import fields

from gatewise.data import ReadOptions, Schema


def test_schema_json_has_stable_keys():
    schema = Schema(("x",), 50.0, 8, ReadOptions(time=("t",), day_first=False), "images", (2, 3, 1), 255.0)
    assert schema.to_json() == {
        "channels": ["x"],
        "rate": 50.0,
        "window": 8,
        "options": {"day_first": False, "time": ["t"]},
        "kind": "images",
        "image_shape": [2, 3, 1],
        "pixel_max": 255.0,
    }
    assert Schema.from_json(schema.to_json()) == schema


def test_read_options_json_has_every_field():
    values = {field.name: 1 for field in fields(ReadOptions)}
    values |= {"separator": ";", "decimal": ",", "time_unit": "s", "encoding": "cp1251"}
    assert ReadOptions(**values).to_json() == values
