"""Building an index, shard by shard, so that a run that was stopped can go on."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from pykeen_ate.arrays import pair_keys
from pykeen_ate.errors import DamagedError, InputError
from pykeen_ate.mentions.corpus_linker import CorpusLinker
from pykeen_ate.mentions.documents import Document
from pykeen_ate.mentions.formats.dumps import entity_titles, follow_redirects
from pykeen_ate.mentions.index import MANIFEST, UNFINISHED, MentionIndex, names_digest, shard_path
from pykeen_ate.mentions.linker import Caps, table_language
from pykeen_ate.mentions.pair_cap import FullPairs
from pykeen_ate.mentions.readers import Corpus
from pykeen_ate.mentions.shards import Shard, join_links, read_links
from pykeen_ate.mentions.tables import FORMAT_VERSION, read_settings, read_table, write_settings, write_table
from pykeen_ate.mentions.workers import link_shards
from pykeen_ate.progress import progress, stage
from pykeen_ate.storage import cache_directory
from pykeen_ate.text.language import ENGLISH
from pykeen_ate.text.table import TextTable

__all__ = ["build_index", "link_corpus", "open_corpus"]

logger = logging.getLogger(__name__)

_CORPUS_CAPS = Caps(max_senses=10, max_entities=20)
_MAX_PER_PAIR = 256
#: The size of the shards that are read at once, which bounds the memory.
_READING_CHARACTERS = 250_000
_LOCK = ".lock"
#: Changes when the same input would be linked differently.
_LINKING_VERSION = 1


def build_index(
    entities: TextTable,
    corpus: str | Path,
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    caps: Caps = _CORPUS_CAPS,
    language: str | None = None,
    match_case: bool = True,
    max_per_pair: int = _MAX_PER_PAIR,
    shard_characters: int = 2_000_000,
) -> MentionIndex:
    """Index the sentences of a corpus that mention two entities. No triple is involved.

    The same call again resumes a run that was stopped, and mends a damaged index, and otherwise does nothing.

    :param entities: The entities to look for, in any order.
    :param corpus: A file of documents, such as PDF, JSONL or a MediaWiki dump, or a folder of them.
    :param out: The index's folder.
    :param workers: How many processes to use. All cores by default.
    :param scheduler: The address of a Dask scheduler, whose workers then do the linking.
    :param overwrite: Replace an index that ``out`` already has. It stays until the new one is done.
    :param caps: Which names and how many entities are linked in a sentence.
    :param language: The one to stem in, such as ``"de"``. By default that of the entities' text.
    :param match_case: Require the capitals of short proper names, so that "heat" is not the film "Heat".
    :param max_per_pair: A pair keeps its first so many sentences.
    :param shard_characters: How much text makes one task and one file.
    """
    import filelock

    for name, value in {"workers": workers, "max_per_pair": max_per_pair, "shard_characters": shard_characters}.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}.")
    documents, out = Corpus(corpus), Path(out).expanduser()
    _check_destination(out, documents.paths[0])
    entities = _in_id_order(entities)
    settings = dataclasses.asdict(caps) | {
        "match_case": match_case,
        "max_per_pair": max_per_pair,
        "shard_characters": shard_characters,
    }
    language = language or table_language(entities)
    if language != ENGLISH:  # so an English index of format 1 has the same plan, and is resumed or kept
        settings["language"] = language
    plan = _hash(entities.digest, documents.fingerprint(), settings)
    work = out / UNFINISHED / plan[:16]
    with filelock.FileLock(out / _LOCK):
        if not overwrite and _is_built(out, plan):
            shutil.rmtree(work, ignore_errors=True)  # left by a run that was killed at its very end
            with contextlib.suppress(OSError):
                work.parent.rmdir()
            return MentionIndex(out)
        work.mkdir(parents=True, exist_ok=True)
        linker = CorpusLinker(
            entities, _titles(entities, documents, work), caps, language=language, match_case=match_case
        )
        num_shards = _write_shards(linker, _cut(documents, shard_characters), work, workers, scheduler)
        full_pairs, counts = _summarize(work, num_shards, max_per_pair)
        _check_counts(counts, documents, entities)

        (out / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(out / "shards", ignore_errors=True)
        (out / "shards").mkdir()
        for number in range(num_shards):
            shard_path(work, number).replace(shard_path(out, number))
        write_table(out / "entities.parquet", {"id": [record.id for record in entities]})
        write_table(out / "full_pairs.parquet", vars(full_pairs))
        names, digest = names_digest(entities), _digest_shards(out, num_shards)
        manifest = {"names": names, "digest": _hash(names, digest, settings), "settings": settings, "counts": counts}
        write_settings(out / MANIFEST, manifest | {"plan": plan})
        shutil.rmtree(out / UNFINISHED)
    return MentionIndex(out)


def open_corpus(path: str | Path, entities: TextTable) -> MentionIndex:
    """Open an index, or give the cached index of a raw corpus, building it if the files or the entities are new."""
    path = Path(path).expanduser()
    if _is_index(path):
        index = MentionIndex(path)
        index.check(entities)
        return index
    language = table_language(entities)
    key = _hash(_in_id_order(entities).digest, Corpus(path).fingerprint(), language, FORMAT_VERSION)
    folder = cache_directory("mentions", key[:32])
    if not _is_index(folder):  # this claims the folder, in which a damaged index may have left files
        (folder / UNFINISHED).mkdir(exist_ok=True)
    try:
        return build_index(entities, path, folder, language=language)
    except _OtherIndexError:
        return build_index(entities, path, folder, language=language, overwrite=True)


def link_corpus(
    entities: TextTable, corpus: Corpus, folder: Path, problems: list[str], *, language: str, scheduler: str | None
) -> list[Path]:
    """Link documents that are read only once, and list their shards. Links refer to positions in ``entities``.

    :param folder: An empty folder for the shards.
    :param problems: Receives a line for each file that cannot be read. The others are linked.
    """
    if indexes := [path for path in corpus.paths if _is_index(path)]:
        raise InputError(f"{indexes[0]} is an index. Give the documents that it was built from.")
    titles = _titles(entities, corpus, folder)
    linker = CorpusLinker(entities, titles, _CORPUS_CAPS, language=language, match_case=True)
    shards = _cut(corpus.readable(problems), _READING_CHARACTERS)
    # Linking takes a small part of the time that reading does, so further processes would not pay for their start.
    num_shards = _write_shards(linker, shards, folder, 1, scheduler)
    _check_counts(_summarize(folder, num_shards, _MAX_PER_PAIR)[1], corpus, entities)
    return [shard_path(folder, number) for number in range(num_shards)]


class _OtherIndexError(InputError):
    """The folder has an index with another plan."""


def _is_built(out: Path, plan: str) -> bool:
    """Tell whether a folder has the planned index, with every file whole."""
    if not (out / MANIFEST).exists():
        return False
    try:
        manifest = read_settings(out / MANIFEST)
        if manifest["plan"] != plan:
            raise _OtherIndexError(
                f"{out} has an index of another corpus, entities or settings. Use --overwrite to replace it."
            )
        for name in ("entities.parquet", "full_pairs.parquet"):
            read_table(out / name)
        digest = _digest_shards(out, manifest["counts"]["shards"])
        if manifest["digest"] == _hash(manifest["names"], digest, manifest["settings"]):
            return True
    except (DamagedError, FileNotFoundError, KeyError, TypeError):
        pass
    logger.warning("The index %s is damaged, so it is built again.", out)
    return False


def _digest_shards(folder: Path, num_shards: int) -> str:
    digest = hashlib.sha256()
    for number in range(num_shards):
        digest.update(shard_path(folder, number).read_bytes())
    return digest.hexdigest()


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_LINKING_VERSION, *parts]).encode()).hexdigest()


def _in_id_order(entities: TextTable) -> TextTable:
    return entities.select(sorted(entities.positions))


def _is_index(path: Path) -> bool:
    return (path / MANIFEST).exists() or (path / UNFINISHED).exists()


def _check_destination(out: Path, corpus: Path) -> None:
    if _is_index(corpus):
        raise InputError(f"{corpus} is an index already. Give the corpus that it was built from.")
    if out.resolve().is_relative_to(corpus.resolve()):
        raise InputError(f"The index {out} would become part of the corpus {corpus}. Put it elsewhere.")
    if out.exists() and not _is_index(out) and (out.is_file() or any(path.name != _LOCK for path in out.iterdir())):
        raise InputError(f"{out} exists and is not a mention index. Give a new or empty folder.")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The index cannot be written to {out}: {error.strerror}.") from error


def _titles(entities: TextTable, corpus: Corpus, work: Path) -> dict[str, list[int]]:
    """Give the entities of each title. Redirects take a pass over the dumps, which a resumed run does not repeat."""
    path = work / "titles.json"
    if not _can_read(read_settings, path):
        write_settings(path, {"titles": follow_redirects(entity_titles(entities), corpus.dumps)})
    return read_settings(path)["titles"]


def _can_read(read: Callable[[Path], object], path: Path) -> bool:
    try:
        read(path)
    except DamagedError:
        return False
    return True


def _cut(documents: Iterable[Document], shard_characters: int) -> Iterator[list[Document]]:
    shard: list[Document] = []
    size = 0
    for document in documents:
        shard.append(document)
        size += len(document.text) + 1
        if size >= shard_characters:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard


def _write_shards(
    linker: CorpusLinker, shards: Iterable[list[Document]], work: Path, workers: int | None, scheduler: str | None
) -> int:
    """Link the shards that have no whole file yet, and count all of them."""
    num_shards = 0

    def unfinished() -> Iterator[tuple[int, list[Document]]]:
        nonlocal num_shards
        for number, documents in enumerate(shards):
            num_shards = number + 1
            if not _can_read(Shard.load, shard_path(work, number)):
                yield number, documents

    with (
        stage("Linking the corpus"),
        progress(None, "Linking", unit=" words", unit_scale=True) as bar,
        contextlib.closing(link_shards(linker, unfinished(), workers=workers, scheduler=scheduler)) as results,
    ):
        for number, shard in results:
            shard.save(shard_path(work, number))
            bar.update(shard.counts["words"])
    return num_shards


def _summarize(work: Path, num_shards: int, max_per_pair: int) -> tuple[FullPairs, dict[str, int]]:
    counts = collections.Counter(shards=num_shards, words=0)

    def pairs_of_shards() -> Iterator[np.ndarray]:
        for number in progress(range(num_shards), "Counting pairs", unit=" shards"):
            links, shard_counts = read_links(shard_path(work, number))
            counts.update(shard_counts)
            left, right = join_links(links)
            yield pair_keys(left["entity"], right["entity"])

    # An empty corpus still needs its one bucket.
    shards = pairs_of_shards() if num_shards else [np.empty(0, dtype=np.int64)]
    full_pairs, pairs, rows = FullPairs.count(shards, num_shards=num_shards, cap=max_per_pair, folder=work)
    return full_pairs, {**counts, "pairs": pairs, "rows": rows}


def _check_counts(counts: dict[str, int], corpus: Corpus, entities: TextTable) -> None:
    if not counts["words"]:
        raise InputError(f"The corpus {corpus} has no text.")
    if counts["given_ids"] and counts["unknown_ids"] == counts["given_ids"]:
        example = next(iter(entities.positions), "")
        raise InputError(f"No 'entity' in {corpus} is an id of the graph, whose ids look like {example!r}.")
    if counts["unknown_ids"]:
        logger.warning(
            "%d of the %d entity ids in %s are not in the graph.",
            counts["unknown_ids"],
            counts["given_ids"],
            corpus,
        )
    if not counts["rows"]:
        logger.warning("No sentence of %s mentions two of the entities.", corpus)
