// Adds the nodes that bring two streams to one keyed step.
import { keyOfTagged, LEFT, Rewatermark, RIGHT } from "../operators/two-inputs.ts";
import { MapOperator } from "../runtime/chain/stateless.ts";
import { LOADED } from "../runtime/keyed-logic.ts";
import type { Step } from "../runtime/step.ts";
import type { Keyed, Tap } from "./plan-builder.ts";
import { waitFor } from "./source-waits.ts";

export function tag({ tap, keyOf, keyBy }: Keyed, side: number, partOf: Step): Tap {
  const named = { ...tap.builder.anonymous("tag", keyBy.step), partOf };
  return tap.builder.transform(
    tap,
    named,
    (next, step) => new MapOperator(next, step, (record) => ({ side, key: keyOf(record), record })),
  );
}

/** One keyed stream of `Tagged` records. */
export function both(left: Keyed, right: Keyed, step: Step): Keyed {
  return {
    tap: left.tap.builder.union([tag(left, LEFT, step), tag(right, RIGHT, step)], step),
    keyOf: keyOfTagged,
    keyBy: left.keyBy,
  };
}

/**
 * Unites tagged records with reference data, such as rules or a table, whose times do not count. Data that ends holds the
 * watermark at its start until it has been read. Data that never ends does not hold it at all.
 */
export function withReference(main: Tap, reference: Tap, step: Step): Tap {
  const { builder } = main;
  const marked = (tap: Tap, map: (watermark: number) => number, timed: boolean): Tap =>
    builder.transform(tap, builder.anonymous("watermarks", step), (next) => new Rewatermark(next, map), timed);
  const end = Number.POSITIVE_INFINITY;
  if (reference.bounded) waitFor(main, reference, "end");
  return builder.union(
    [
      marked(main, (time) => Math.max(time, LOADED), main.timed),
      marked(reference, (time) => (time === end || !reference.bounded ? end : -end), false),
    ],
    step,
    main.timed,
  );
}
