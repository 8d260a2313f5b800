"""Directory traversal, on disk and in archives, and labels derived from directory names."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from typing import cast

from mnbcli.io.archives import ArchiveMember
from mnbcli.io.errors import make_read_error
from mnbcli.io.formats.parquet import PARQUET_FORMAT
from mnbcli.io.formats.registry import WHOLE_FILE_FORMAT, get_declared_format
from mnbcli.io.maildir import is_ignored_mailbox, is_maildir, iter_message_paths
from mnbcli.io.paths import get_display_name, get_extensions, get_stem
from mnbcli.io.schema import DEFAULT_SCHEMA, InputSchema, LabelRequirement
from mnbcli.utils.errors import MnbError, WarningCallback
from mnbcli.utils.escaping import replace_surrogates
from mnbcli.utils.message_format import format_count, format_list, format_option

_ARCHIVE_EXTENSIONS = {".zip", ".tar", ".tgz", ".7z", ".rar"}
# Files that Windows and macOS hide although their names have no leading dot.
_SYSTEM_FILE_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "icon\r"}
_DATASET_SPLIT_PATTERN = re.compile(
    r"(?:^|[-_. ])(?:(?P<train>train)(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval)$"
)
_README_PATTERN = re.compile(r"read[ _-]?me|licen[cs]e|copying|notice", re.IGNORECASE)
_LABEL_FILE_EXTENSIONS = {
    ".lab",
    ".label",
    ".labels",
    ".key",
    ".ann",
    ".cat",
    ".cls",
    ".tsv",
    ".tags",
}
_MAX_INSPECTED_FILES = 20


def infer_label_source(directories: Sequence[str], schema: InputSchema) -> str | None:
    """Return "folder" if each directory is a class, "subfolder" if each subdirectory is, or None.

    Raise if labels are required and the directory layout is ambiguous.
    """
    options = schema.options
    label_requirement = schema.requirements.labels
    if (
        not directories
        or label_requirement is LabelRequirement.IGNORED
        or options.label is not None
    ):
        return None
    if options.label_from:
        return None if options.label_from == "file" else options.label_from
    if (get_declared_format("", schema) or WHOLE_FILE_FORMAT).has_labels:
        return None
    _reject_labels_in_files(directories[0], schema)
    is_nested = [_has_subdirectories(directory) for directory in directories]
    if is_nested == [True]:
        _reject_dataset_splits(directories[0])
        return "subfolder"
    if len(directories) > 1 and not any(is_nested):
        return "folder"
    if label_requirement is LabelRequirement.OPTIONAL:
        return None
    directory_names = format_list(list(map(get_display_name, directories)))
    raise MnbError(
        f"Cannot infer the classes from the directory layout of {directory_names}.",
        f"Pass {format_option('label_from', 'folder')}, "
        f"{format_option('label_from', 'subfolder')}, "
        f"{format_option('label_from', 'file')} or {format_option('label', 'NAME')}.",
    )


def _reject_labels_in_files(directory: str, schema: InputSchema) -> None:
    """Raise if labels are in sidecar files or JSON records, which no directory layout supplies."""
    paths = set(islice(_walk_files(directory), _MAX_INSPECTED_FILES))
    for stem, extension in sorted(map(os.path.splitext, paths)):
        if extension.lower() in _LABEL_FILE_EXTENSIONS and f"{stem}.txt" in paths:
            raise MnbError(
                f"{get_display_name(directory)} has a label file for each text file, such as "
                f"{get_display_name(stem + extension)}. Label files are not supported.",
                "Copy each text file into a directory named after its class, "
                "or convert them to a table.",
            )
    if paths and all(path.lower().endswith(".json") for path in paths):
        reject_container_file(min(paths), schema)


def list_table_part_files(directory: str) -> list[str]:
    """Return the part files if `directory` is one partitioned table, or else an empty list.

    It is one if all its files are Parquet, or are tables and Spark's _SUCCESS marker exists.
    """
    has_success_marker = os.path.exists(os.path.join(directory, "_SUCCESS"))
    part_paths = []
    for path in _walk_files(directory):
        if os.path.basename(path).startswith("_"):
            continue
        file_format = get_declared_format(path, DEFAULT_SCHEMA)
        if file_format is None:
            return []
        if not (file_format is PARQUET_FORMAT or (has_success_marker and file_format.has_columns)):
            return []
        part_paths.append(path)
    return part_paths


def get_directory_label(directory: str) -> str:
    """Return the class name for `directory`: its base name, without an archive's ".zip"."""
    name = replace_surrogates(os.path.basename(os.path.abspath(directory)))
    if isinstance(directory, ArchiveMember) and name.lower().endswith(".zip"):
        return get_stem(name)
    return name


def resolve_archive_input(archive: ArchiveMember, warn: WarningCallback) -> ArchiveMember:
    """Return the only table or only file in `archive`, or else the directory to read."""
    paths = [
        path for path in _walk_files(archive) if not _README_PATTERN.match(os.path.basename(path))
    ]
    table_paths = [path for path in paths if _is_table(path)]
    if len(table_paths) > 1:
        table_names = format_list([get_display_name(path) for path in table_paths], 5)
        raise MnbError(
            f"{get_display_name(archive)} contains multiple tables.",
            f"Pass one as input: {table_names}.",
        )
    if table_paths:
        skipped_names = [get_display_name(path) for path in paths if path != table_paths[0]]
        if skipped_names:
            warn(
                f"Skipped {format_count(len(skipped_names), 'file')} other than the table: "
                f"{format_list(skipped_names, 3)}."
            )
        return cast(ArchiveMember, table_paths[0])
    if len(paths) == 1:
        return cast(ArchiveMember, paths[0])
    return cast(ArchiveMember, _skip_wrapper_directories(archive))


def _skip_wrapper_directories(directory: str) -> str:
    """Descend while the only entry of `directory` is a directory that has subdirectories."""
    while len(entries := list(_iter_entries(directory))) == 1:
        path, is_directory = entries[0]
        if not (is_directory and _has_subdirectories(path)):
            break
        directory = path
    return directory


def contains_only_maildirs(directory: str) -> bool:
    """Return whether `directory` is a tree of Maildirs, as mbsync and offlineimap write it.

    One intermediate directory, such as [Gmail], is allowed.
    """
    subdirectories = _list_subdirectories(directory)
    return any(map(is_maildir, subdirectories)) and all(
        is_maildir(path)
        or is_ignored_mailbox(os.path.basename(path))
        or any(is_maildir(child_path) for child_path, _ in _iter_entries(path))
        for path in subdirectories
    )


def _reject_dataset_splits(directory: str) -> None:
    """Raise for a layout such as data/train/pos and data/test/pos, where splits are not classes."""
    split_matches = {
        path: match
        for path in _list_subdirectories(directory)
        if (match := _DATASET_SPLIT_PATTERN.search(os.path.basename(path).lower()))
    }
    for path, split_match in split_matches.items():
        if split_match["train"] and _has_subdirectories(path) and len(split_matches) > 1:
            raise MnbError(
                f"The subdirectories of {get_display_name(directory)} appear to be dataset splits, "
                "not classes.",
                f"Pass {get_display_name(path)} as the input, or pass "
                f"{format_option('label_from', 'subfolder')}.",
            )


def iter_labelled_files(
    directory: str, label_source: str | None, schema: InputSchema, warn: WarningCallback
) -> Iterator[tuple[str, str | None]]:
    """Yield (path, label) for each file below `directory`, in sorted order.

    `label_source` is the result of `infer_label_source`. Only the listings of the directories on
    the current path are held in memory.
    """
    if label_source != "subfolder":
        label = get_directory_label(directory) if label_source else schema.options.label
        yield from zip(_walk_files(directory), repeat(label))
        return
    skipped_names: list[str] = []
    for path, is_directory in _iter_entries(directory):
        if is_directory:
            file_paths = _walk_files(path, directory)
            if first_path := next(file_paths, None):
                class_name = replace_surrogates(os.path.basename(path))
                yield from zip(chain([first_path], file_paths), repeat(class_name))
            else:
                warn(f"{get_display_name(path)} contains no documents, so it is not a class.")
        elif schema.requirements.labels is LabelRequirement.OPTIONAL:
            yield path, ""
        else:
            skipped_names.append(get_display_name(path))
    if skipped_names:
        warn(
            f"Skipped {format_count(len(skipped_names), 'file')} outside the class directories: "
            f"{format_list(skipped_names, 3)}."
        )


def reject_container_file(path: str, schema: InputSchema) -> None:
    """Raise if `path`, a file in a directory of documents, is a table or an archive."""
    if file_format := get_declared_format(path, schema):
        if file_format.name == "json":
            hint = (
                f"If each file is a record, pass {format_option('input_format', 'json')}, with "
                f"{format_option('label_from', 'subfolder')} if the subdirectories are the classes."
            )
        else:
            hint = (
                "Pass the table itself as the input, move it out of the directory, "
                f"or pass {format_option('input_format')}."
            )
        raise MnbError(
            f"{get_display_name(path)} is a table in {file_format.name.upper()}, "
            "but each file in a directory is read as one document.",
            hint,
        )
    if get_extensions(path)[0] in _ARCHIVE_EXTENSIONS:
        raise MnbError(
            f"{get_display_name(path)} is an archive, "
            "but each file in a directory is read as one document.",
            "Extract it or move it out of the directory.",
        )


def _is_table(path: str) -> bool:
    return (get_declared_format(path, DEFAULT_SCHEMA) or WHOLE_FILE_FORMAT).has_columns


def _has_subdirectories(directory: str) -> bool:
    return any(is_directory for _, is_directory in _iter_entries(directory))


def _list_subdirectories(directory: str) -> list[str]:
    return [path for path, is_directory in _iter_entries(directory) if is_directory]


def _walk_files(directory: str, parent_directory: str = "") -> Iterator[str]:
    """Yield the files below `directory`, depth first.

    A symbolic link is followed unless its target contains `parent_directory` or a directory on
    the current path, which would be a cycle.
    """
    real_parent = _resolve_directory(parent_directory) if parent_directory else ""
    # Each item is the real path of a directory and its unvisited entries.
    stack = [(real_parent, iter([(directory, True)]))]
    while stack:
        _, entries = stack[-1]
        path, is_directory = next(entries, ("", False))
        if not path:
            stack.pop()
        elif not is_directory:
            yield path
        elif is_maildir(path):
            yield from iter_message_paths(path)
        else:
            real_path = _resolve_directory(path)
            if not any(ancestor.startswith(real_path) for ancestor, _ in stack):
                stack.append((real_path, _iter_entries(path)))


def _resolve_directory(directory: str) -> str:
    """Return the real path of `directory`, with a trailing separator for prefix comparison."""
    return os.path.join(os.path.realpath(directory), "")


def _iter_entries(directory: str) -> Iterator[tuple[str, bool]]:
    """Return (path, is_directory) for each entry that is not hidden, sorted by name."""
    if isinstance(directory, ArchiveMember):
        members = (child for child in directory.children if not _is_hidden(os.path.basename(child)))
        return ((member, member.zip_info is None) for member in sorted(members))
    names = []
    subdirectory_names = set()
    try:
        with os.scandir(directory) as entries:
            for entry in entries:
                if _is_hidden(entry.name):
                    continue
                if entry.is_dir():
                    subdirectory_names.add(entry.name)
                    names.append(entry.name)
                # A broken link is listed, so that reading it reports the missing file.
                elif entry.is_file() or not os.path.exists(entry.path):
                    names.append(entry.name)
    except OSError as error:
        raise make_read_error(get_display_name(directory), error) from None
    names.sort()
    prefix = os.path.join(directory, "")
    return ((prefix + name, name in subdirectory_names) for name in names)


def _is_hidden(name: str) -> bool:
    return name[0] == "." or name.lower() in _SYSTEM_FILE_NAMES
