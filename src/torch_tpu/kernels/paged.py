"""A Pallas kernel for causal attention over a paged cache, for any mix of prompts and decoding requests.

The cache is [rows, key heads * width]. A page is a run of rows of keys, and the next as many rows hold their values.
All requests' pages stand in one list, in the order of the requests, so a tile of queries needs one run of that list.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pallas_tpu

Array = Any

# A tile has about as many rows for each key head as the matrix unit, and whole registers of bfloat16.
_TILE_ROWS, _FEWEST_TILE_QUERIES = 128, 16
# This bounds a block's columns, so that two pages of keys and two of values fit a core's own memory.
_MOST_COLUMNS = 1024
# A row that has seen no key yet needs a finite maximum.
_LOWEST = float(jnp.finfo(jnp.float32).min)


class _Table(NamedTuple):
    # For each page, these are its place in the cache and the range of its request's queries.
    page: Array
    begin: Array
    end: Array
    # This query is the same token as the page's first key. It is before `begin` if an earlier step had that token.
    diagonal: Array
    # For each tile of queries, these are the start and the length of its run of pages.
    first: Array
    visits: Array


def _owner(starts: Array, items: Array) -> Array:
    """Returns the request that has each item. Padding goes to the last."""
    return jnp.sum(starts[None, 1:-1] <= items[:, None], 1, dtype=jnp.int32)


def _table(
    query_starts: Array, key_starts: Array, key_rows: Array, shift: Array, page_size: int, tile: int, tiles: int
) -> _Table:
    page_starts = jnp.pad(jnp.cumsum(pl.cdiv(jnp.diff(key_starts), page_size), dtype=jnp.int32), (1, 0))
    # A request's last query is the same token as its last key.
    origins = query_starts[1:] - jnp.diff(key_starts)

    # Each request may end in a page that is not full.
    entries = jnp.arange(len(key_rows) // page_size + len(origins), dtype=jnp.int32)
    request = _owner(page_starts, entries)
    position = (entries - page_starts[request]) * page_size
    rows = key_rows.at[key_starts[request] + position].get(mode="clip") + shift

    first_query = jnp.arange(tiles, dtype=jnp.int32) * tile
    last_query = jnp.minimum(first_query + tile, query_starts[-1]) - 1
    last_request = _owner(query_starts, last_query)
    first = page_starts[_owner(query_starts, jnp.minimum(first_query, last_query))]
    last = page_starts[last_request] + (last_query - origins[last_request]) // page_size
    visits = jnp.where(first_query <= last_query, last + 1 - first, 0)
    begin, end = query_starts[request], query_starts[request + 1]
    return _Table(rows // page_size, begin, end, origins[request] + position, first, visits)


def _kernel(*refs: Any, group: int, scale: float) -> None:
    """Adds one page to the running softmax of one tile. Each query has `group` adjacent rows, one for each head."""
    table, (query, keys, values, output, maxima, sums, totals) = _Table(*refs[:6]), refs[6:]
    (heads, rows, width), page_size = query.shape, keys.shape[0]
    tile, visit = pl.program_id(1), pl.program_id(2)
    precision = jax.lax.Precision.HIGHEST if query.dtype == jnp.float32 else jax.lax.Precision.DEFAULT
    dot = functools.partial(jax.lax.dot_general, precision=precision, preferred_element_type=jnp.float32)
    iota = functools.partial(jax.lax.broadcasted_iota, jnp.int32)

    def start() -> None:
        maxima[...] = jnp.full(maxima.shape, _LOWEST, jnp.float32)
        sums[...] = jnp.zeros(sums.shape, jnp.float32)
        totals[...] = jnp.zeros(totals.shape, jnp.float32)

    def add_page() -> None:
        entry = table.first[tile] + visit
        begin, end, diagonal = table.begin[entry], table.end[entry], table.diagonal[entry]

        def of_request(columns: int) -> Array:
            row = tile * rows + iota((rows, columns), 0)
            return (row >= begin * group) & (row < end * group)

        is_past = (diagonal + iota((rows, page_size), 1)) * group <= tile * rows + iota((rows, page_size), 0)
        is_visible = of_request(page_size) & is_past
        # A weight of 0 does not hide a NaN, which another request may have, or may have left in the page.
        is_own, is_written = of_request(width), diagonal + iota((page_size, width), 0) < end
        for head in range(heads):
            columns = slice(head * width, (head + 1) * width)
            scores = dot(query[head], keys[:, columns], (((1,), (1,)), ((), ()))) * scale
            scores = jnp.where(is_visible, scores, -jnp.inf)
            maximum = jnp.maximum(maxima[head], scores.max(1, keepdims=True))
            weights, decay = jnp.exp(scores - maximum), jnp.exp(maxima[head] - maximum)
            value = jnp.where(is_written, values[:, columns].astype(jnp.float32), 0).astype(values.dtype)
            weighted = dot(weights.astype(value.dtype), value, (((1,), (0,)), ((), ())))
            maxima[head] = maximum
            sums[head] = decay * sums[head] + weights.sum(1, keepdims=True)
            totals[head] = decay * totals[head] + jnp.where(is_own, weighted, 0)

    def finish() -> None:
        for head in range(heads):
            output[head] = (totals[head] / jnp.where(sums[head] == 0, 1, sums[head])).astype(output.dtype)

    pl.when(visit == 0)(start)
    pl.when(visit < table.visits[tile])(add_page)
    pl.when(visit == pl.num_programs(2) - 1)(finish)


def _heads_in_block(heads: int, width: int) -> int:
    """A block has all of the cache's columns, or a multiple of 128."""
    fitting = (n for n in range(_MOST_COLUMNS // width, 0, -1) if heads % n == 0 and n * width % 128 == 0)
    return next(fitting, heads)


def attend(
    query: jax.Array,
    cache: jax.Array,
    query_starts: jax.Array,
    key_starts: jax.Array,
    key_rows: jax.Array,
    shift: jax.Array,
    page_size: int,
    scale: float,
    is_interpreted: bool,
) -> jax.Array:
    """Returns the attention of `query`, which is [queries, heads, width]. Queries after the last request's give 0.

    Request `i` has the queries from `query_starts[i]` to `query_starts[i + 1]`, and likewise a part of `key_rows`.
    That lists its keys' rows in the cache, less `shift`, and ends with those of its queries. Empty requests come last.
    """
    queries, heads, width = query.shape
    key_heads = cache.shape[1] // width
    group, block_heads = heads // key_heads, _heads_in_block(key_heads, width)
    tile = pl.cdiv(min(queries, pl.cdiv(_TILE_ROWS, group)), _FEWEST_TILE_QUERIES) * _FEWEST_TILE_QUERIES
    tiles = pl.cdiv(queries, tile)
    table = _table(query_starts, key_starts, key_rows, shift, page_size, tile, tiles)

    def page_block(offset: int) -> Any:
        def place(head: Array, tile: Array, visit: Array, *refs: Any) -> tuple[Array, Array]:
            # A tile that is done stays at its last page, which is not fetched again.
            table = _Table(*refs)
            entry = table.first[tile] + jnp.maximum(jnp.minimum(visit, table.visits[tile] - 1), 0)
            return table.page[entry] + offset, head

        return pl.BlockSpec((page_size, block_heads * width), place)

    rows = block_heads, tile * group
    query_block = pl.BlockSpec((*rows, width), lambda head, tile, *_: (head, tile, 0))
    padded = jnp.pad(query, ((0, tiles * tile - queries), (0, 0), (0, 0)))
    by_head = padded.reshape(-1, key_heads, group, width).swapaxes(0, 1).reshape(key_heads, -1, width)
    with jax.enable_x64(False):
        output = pl.pallas_call(
            functools.partial(_kernel, group=group, scale=scale),
            jax.ShapeDtypeStruct(by_head.shape, query.dtype),
            grid_spec=pallas_tpu.PrefetchScalarGridSpec(
                num_scalar_prefetch=len(table),
                grid=(key_heads // block_heads, tiles, table.visits.max()),
                in_specs=[query_block, page_block(0), page_block(1)],
                out_specs=query_block,
                scratch_shapes=[pallas_tpu.VMEM((*rows, columns), jnp.float32) for columns in (1, 1, width)],
            ),
            compiler_params=pallas_tpu.CompilerParams(dimension_semantics=("parallel", "parallel", "arbitrary")),
            interpret=is_interpreted,
            name="paged_attention",
        )(*table, by_head, cache, cache)
    result: jax.Array = output.reshape(key_heads, -1, group, width).swapaxes(0, 1).reshape(padded.shape)
    return result[:queries]
