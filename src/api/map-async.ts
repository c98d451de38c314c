// Checks the options of `mapAsync()`, and adds its node.
import { toMs } from "../base/duration.ts";
import { badArgument } from "../base/errors.ts";
import { checkOptionNames } from "../base/known-options.ts";
import { show } from "../base/show.ts";
import { oneOf, positiveMs, wholeNumber } from "../runtime/callbacks.ts";
import { type AsyncMapping, MAP_ASYNC_SIGNATURE, MapAsyncOperator } from "../runtime/chain/map-async.ts";
import { DEAD_LETTERS } from "../runtime/plan.ts";
import type { Tap } from "./plan-builder.ts";
import type { MapAsyncOptions } from "./types.ts";

export function addMapAsync(
  { builder, node, timed }: Tap,
  id: string,
  callback: unknown,
  options: MapAsyncOptions = {},
): Tap {
  const named = builder.identified("mapAsync", id);
  const { label } = named.step;
  if (typeof callback !== "function")
    throw badArgument(`The callback of ${label} is ${show(callback)}, not a function.`, "Pass an async function.");
  checkOptionNames(label, options, ["concurrency", "ordered", "timeout", "retries", "retryDelay"]);
  const { concurrency = 16, ordered = true, timeout = "1min", retries = 0, retryDelay = 100 } = options;
  const mapping: AsyncMapping = {
    ...named,
    timed,
    callback: callback as AsyncMapping["callback"],
    concurrency: wholeNumber(concurrency, 1, `concurrency of ${label}`),
    ordered: oneOf(ordered, [true, false], `ordered of ${label}`),
    timeoutMs: positiveMs(timeout, `timeout of ${label}`),
    retries: retries === Number.POSITIVE_INFINITY ? retries : wholeNumber(retries, 0, `retries of ${label}`),
    retryDelayMs: toMs(retryDelay, `retryDelay of ${label}`),
  };
  return builder.add({
    kind: "stateful",
    ...named,
    inputs: [node],
    timed,
    signature: MAP_ASYNC_SIGNATURE,
    create: (next, task, sides) => new MapAsyncOperator(next, mapping, task, sides.get(DEAD_LETTERS)),
  });
}
