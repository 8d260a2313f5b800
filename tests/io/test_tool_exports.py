"""Files that survey, annotation, data and archiving tools export."""

import csv
import datetime
import json
import struct
import zipfile
import zlib
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mnbcli
from tests.helpers import (
    SAVED_MODELS_DIRECTORY,
    get_class_document_counts,
    make_csv,
    make_parquet,
    make_workbook,
    write_file,
)

SAMPLES = [("refund my order", "billing"), ("the app crashes", "bug"), ("charged twice", "billing")]
CLASS_COUNTS = {"billing": 2, "bug": 1}
# The rows that each tool writes between the header and the data.
METADATA_ROWS = {
    "Qualtrics": [
        ("What is\nwrong?", "Which team?"),
        ('{"ImportId":"QID2"}', '{"ImportId":"QID3"}'),
    ],
    "SurveyMonkey": [("Open-Ended Response", "Response")],
    "Orange": [("string", "d"), ("", "class")],
}


@pytest.mark.parametrize("tool", METADATA_ROWS)
def test_column_metadata_rows_are_not_documents(cli, tool):
    content = make_csv(METADATA_ROWS[tool] + SAMPLES)
    cli("train", write_file("a.csv", content))
    assert get_class_document_counts() == CLASS_COUNTS
    assert make_csv(METADATA_ROWS[tool], header=None) in cli("predict", "a.csv", "--annotate").out
    rows = list(csv.reader(content.splitlines(keepends=True)))
    cli("train", write_file("a.xlsx", make_workbook(Sheet=rows)))
    assert get_class_document_counts() == CLASS_COUNTS


def test_totals_row_is_not_a_document(cli):
    path = write_file("a.csv", make_csv([*SAMPLES, ("Total", 3)]))
    assert "footer" in cli("train", path).err
    assert get_class_document_counts() == CLASS_COUNTS
    assert cli("predict", path, "--annotate").out.endswith("\nTotal,3\r\n")


def test_prodigy_rejected_and_ignored_records_are_skipped(cli):
    records = [{"text": text, "label": label, "answer": "accept"} for text, label in SAMPLES]
    records.append({"text": "hello", "label": "bug", "answer": "reject"})
    records.append({"text": "hi", "label": "bug", "answer": "ignore"})
    cli("train", write_file("a.jsonl", "\n".join(map(json.dumps, records))))
    assert get_class_document_counts() == CLASS_COUNTS


def test_conversion_preserves_keys_with_equal_normalized_names(cli, trained):
    content = (
        '{"text": "a", "user_id": 1}\n{"text": "b", "user_id": 2, "userId": 3, "User ID": 4}\nno\n'
    )
    path = write_file("a.jsonl", content)
    output = cli("predict", path, "--annotate", "--format=csv", "--skip-bad").out
    rows = [row[:4] for row in csv.reader(output.splitlines())]
    assert rows[1:] == [["a", "1", "", ""], ["b", "2", "3", "4"], ["no", "", "", ""]]


def test_conversion_preserves_the_extra_fields_of_a_bad_row(cli, trained):
    path = write_file("a.csv", "id,text\n1,a\n2,b,c\n")
    record = cli("predict", path, "--annotate", "--format=jsonl", "--skip-bad").objects[1]
    assert (record["id"], record["text"], record["mnb_status"]) == ("2", "b,c", "error")


def test_hugging_face_class_indices_are_mapped_to_names(cli):
    features = {"label": {"names": ["billing", "bug"], "_type": "ClassLabel"}}
    table = pa.table({"text": list("abcd"), "label": [0, 1, 0, -1]})  # -1 means unlabelled.
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), "a.parquet")
    cli("train", "a.parquet")
    assert get_class_document_counts() == CLASS_COUNTS


def test_partitioned_spark_directory_is_one_table(cli):
    schema_key = b"org.apache.spark.sql.parquet.row.metadata"
    spark_schema = {"type": "struct", "fields": [{"name": "text"}, {"name": "until"}]}
    metadata = {schema_key: json.dumps(spark_schema)}
    timestamp = datetime.datetime(9999, 12, 31)  # overflows 64-bit nanoseconds
    for index, (text, label) in enumerate(SAMPLES):
        table = pa.table({"text": [text], "until": [timestamp]}).replace_schema_metadata(metadata)
        path = write_file(f"t/label={label}/part-{index}.snappy.parquet", "")
        with pq.ParquetWriter(
            path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False
        ) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(metadata)
    write_file("t/_SUCCESS", "")
    cli("train", "t")
    assert get_class_document_counts() == CLASS_COUNTS

    cli("predict", "t", "--annotate", "-o", "b.parquet")
    annotated = pq.read_table("b.parquet")
    assert annotated["until"].to_pylist() == [timestamp] * 3
    assert annotated["label"] == annotated["mnb_label"]
    spark_fields = json.loads(annotated.schema.metadata[schema_key])["fields"]
    assert [field["name"] for field in spark_fields] == annotated.schema.names


def test_parquet_string_view_map_and_duration_columns_are_supported(cli, trained):
    columns = {
        "text": pa.array(["the team won", "school"], pa.string_view()),
        "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
        "took": pa.array([1_500_000_001, None], pa.duration("ns")),
    }
    pq.write_table(pa.table(columns), "a.parquet")
    keep_options = "--keep=tags", "--keep=took", "--keep=tags.a"
    record, _ = cli("predict", "a.parquet", *keep_options, "--format=jsonl").objects
    assert record["kept"] == {"tags": {"a": 1}, "took": "0:00:01.500000", "tags.a": 1}
    cli("predict", "a.parquet", "--annotate", "--only=sports", "-o", "b.parquet")
    assert pq.read_table("b.parquet")["text"].to_pylist() == ["the team won"]


def test_parquet_rows_are_read_when_the_footer_row_count_is_zero(cli, trained):
    content = make_parquet([{"text": "team"}] * 3)
    # The Thrift encoding of `num_rows`, followed by the start of the list of row groups.
    row_count_three = b"\x16\x06\x19\x1c\x19"
    row_count_zero = b"\x16\x00\x19\x1c\x19"
    assert content.count(row_count_three) == 1
    path = write_file("a.parquet", content.replace(row_count_three, row_count_zero))
    assert cli("predict", path).get_column("label") == ["sports"] * 3


@pytest.mark.parametrize(
    ("files", "argument", "expected_message"),
    [
        ({"a.arff": "@relation a\n@data\n'x y',b\n"}, "a.arff", "ARFF"),
        ({"a.yml": "nlu:\n- intent: greet\n"}, "a.yml", "rasa data convert"),
        ({"d/1.json": "{}", "d/2.json": "{}"}, "d", "--input-format json"),
        ({"d/1.txt": "a", "d/1.lab": "x"}, "d", "a label file for each text file"),
    ],
)
def test_error_identifies_an_unsupported_format(cli, files, argument, expected_message):
    for name, content in files.items():
        write_file(name, content)
    assert expected_message in cli("train", argument, status=1).err


def test_directory_of_json_files_is_read_as_records(cli):
    for index, (text, label) in enumerate(SAMPLES):
        write_file(f"d/{index}.json", json.dumps({"text": text, "label": label}, indent=1))
    cli("train", "d", "--input-format", "json")
    assert get_class_document_counts() == CLASS_COUNTS


def test_zip_member_names_are_read_from_the_unicode_path_field(cli):
    labels = ["спорт", "школа", "мир"]
    with zipfile.ZipFile("a.zip", "w") as archive:
        for index, label in enumerate(labels):
            member = zipfile.ZipInfo(f"{'?' * len(label)}/{index}.txt")
            # Info-ZIP's extra field 0x7075: version 1, the CRC of the legacy name, the UTF-8 name.
            field = struct.pack("<BL", 1, zlib.crc32(member.filename.encode()))
            field += f"{label}/{index}.txt".encode()
            member.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(member, f"word{index}")
    cli("train", "a.zip")
    assert set(get_class_document_counts()) == set(labels)


def test_zstd_stream_may_start_with_a_skippable_frame(cli):
    skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x"
    cli("train", stdin=skippable_frame + zstd.compress(make_csv(SAMPLES).encode()))
    assert get_class_document_counts() == CLASS_COUNTS


def test_sheet_option_selects_a_json_array_with_an_escaped_key(cli, trained):
    records = [{"text": text} for text, _ in SAMPLES]
    path = write_file("a.json", json.dumps({"données": records, "other": records[:1]}))
    assert len(cli("predict", path, "--sheet", "données").records) == 3


def test_log_file_has_one_document_per_line(cli, trained):
    assert len(cli("predict", write_file("app.log", "refund\ncrashes\n")).records) == 2


def test_read_accepts_a_zip_member_and_preserves_the_csv_field_size_limit():
    field_size_limit = csv.field_size_limit()
    with zipfile.ZipFile("d.zip", "w") as archive:
        archive.writestr("train.csv", make_csv(SAMPLES))
    assert list(mnbcli.read("d.zip/train.csv")) == SAMPLES
    assert csv.field_size_limit() == field_size_limit


@pytest.mark.parametrize("extension", ["csv", "xlsx", "jsonl"])
def test_label_next_output_can_be_trained_on_with_its_input(cli, extension):
    path = write_file("a.csv", make_csv([*SAMPLES, ("it hangs", "")], header=("what", "queue")))
    column_options = "--text-column=what", "--label-column=queue"
    output_path = f"next.{extension}"
    cli("label", path, *column_options, "--next=1", "-o", output_path)

    # `--annotate`, with any model, converts the output to JSON. Its first 5 columns are the input.
    model_path = SAVED_MODELS_DIRECTORY / "plain-2.joblib"
    result = cli("predict", output_path, "--annotate", "--format=jsonl", "-m", model_path)
    (record,) = result.objects
    header = list(record)[:5]
    assert header[-1] == "label"

    labelled_row = [*(record[name] for name in header[:-1]), "bug"]
    write_file("next.csv", make_csv([labelled_row], header))
    cli("train", path, "next.csv", *column_options)
    assert get_class_document_counts() == {"billing": 2, "bug": 2}
