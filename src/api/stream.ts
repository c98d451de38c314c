// The methods of a stream that is not keyed.
import { badArgument } from "../base/errors.ts";
import { checkOptionNames } from "../base/known-options.ts";
import { show } from "../base/show.ts";
import { checkCallback } from "../runtime/callbacks.ts";
import { FlatMapOperator } from "../runtime/chain/flat-map.ts";
import { FilterOperator, MapOperator } from "../runtime/chain/stateless.ts";
import { DEAD_LETTERS, type TransformNode } from "../runtime/plan.ts";
import type { Sink } from "../runtime/sink.ts";
import { broadcastOf } from "./broadcast.ts";
import { keyedStreamOf } from "./keyed-stream.ts";
import { addMapAsync } from "./map-async.ts";
import type { Tap } from "./plan-builder.ts";
import { shapeOf, TABLE_OPTIONS, tableOfRecords } from "./table.ts";
import type { Columns, TableOptions } from "./table-types.ts";
import type { Stream } from "./types.ts";

type Callback = (record: unknown) => unknown;

const taps = new WeakMap<object, Tap>();

/** Records are `unknown` in here. The interfaces in types.ts are what keeps their types. */
export function streamOf<T = never>(tap: Tap): Stream<T> {
  const { builder, timed } = tap;
  const inputs = [tap.node];
  const transform = (
    operation: string,
    given: unknown,
    create: (callback: Callback) => TransformNode["create"],
  ): Stream<never> => {
    const callback = checkCallback<Callback>(`The callback of ${operation}()`, given);
    return streamOf(builder.transform(tap, builder.anonymous(operation), create(callback)));
  };

  const stream: Stream<T> = {
    map: (given) => transform("map", given, (callback) => (next, step) => new MapOperator(next, step, callback)),
    filter: (given: unknown) =>
      transform("filter", given, (callback) => (next, step) => new FilterOperator(next, step, callback)),
    flatMap: (given) =>
      transform("flatMap", given, (callback) => (next, step) => new FlatMapOperator(next, step, callback, timed)),
    mapAsync(id, callback, options) {
      const output = addMapAsync(tap, id, callback, options);
      return Object.assign(streamOf(output), { deadLetters: () => streamOf(builder.side(output, DEAD_LETTERS)) });
    },
    union: (...others) => streamOf(builder.union([tap, ...others.map((other) => tapOf(other, tap))])),
    rebalance: () => streamOf(builder.add({ kind: "exchange", ...builder.anonymous("rebalance"), inputs, timed })),
    pipe: (piece) => checkCallback<typeof piece>("The callback of pipe()", piece)(stream),
    keyBy(keyOf) {
      const keyed = {
        tap,
        keyOf: checkCallback<never>("The callback of keyBy()", keyOf),
        keyBy: builder.anonymous("keyBy"),
      };
      return keyedStreamOf(keyed, streamOf);
    },
    broadcast: (initial, update) => broadcastOf(tap, initial, update),
    toTable(options) {
      checkOptionNames("toTable()", options, TABLE_OPTIONS);
      return tableOfRecords(
        tap,
        shapeOf(builder.anonymous("toTable").name, options as unknown as TableOptions<Columns>),
        streamOf,
      );
    },
    write(id, sink) {
      const named = builder.identified("write", id);
      if (typeof sink?.open !== "function") {
        throw badArgument(
          `write(${JSON.stringify(id)}) was given ${show(sink)}, not a sink.`,
          "Pass fileSink(folder), consoleSink() or your own.",
        );
      }
      if (sink.commit && sink.committer)
        throw badArgument(`The sink of ${named.step.label} has both commit and a committer.`, "Keep one of them.");
      builder.add({ kind: "sink", ...named, inputs, timed, sink: sink as Sink<unknown> });
    },
  };
  taps.set(stream, tap);
  return stream;
}

function tapOf(stream: object, beside: Tap): Tap {
  const tap = taps.get(stream);
  if (tap?.builder === beside.builder) return tap;
  throw badArgument(
    "union() was given something that is not a stream of this job.",
    "Unite streams before keyBy, not after.",
  );
}
