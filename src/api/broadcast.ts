import { badArgument } from "../base/errors.ts";
import { valueToBase64 } from "../runtime/codec/general.ts";
import { type KeyedLogic, type LibraryContext, LOADED } from "../runtime/keyed-logic.ts";
import { type Barrier, Chained, type Operator, type Times } from "../runtime/operator.ts";
import type { StatefulOperator } from "../runtime/plan.ts";
import { asIterable, explainUnstorable, failureIn } from "../runtime/step.ts";
import { checkCallback, plainResult } from "./callbacks.ts";
import type { Keyed, Named, Tap } from "./plan-builder.ts";
import {
  keyOfTagged,
  LEFT,
  putAside,
  RIGHT,
  type Tagged,
  tag,
  taggedOrder,
  takeAside,
  withReference,
} from "./two-inputs.ts";
import type { Broadcast } from "./types.ts";

const SIGNATURE = "broadcast";

interface Definition {
  tap: Tap;
  initial(): unknown;
  update(current: unknown, change: unknown): unknown;
}

const definitions = new WeakMap<object, Definition>();

export function broadcastOf(tap: Tap, initial: unknown, update: unknown): Broadcast<never> {
  const broadcast = Object.freeze({}) as Broadcast<never>;
  definitions.set(broadcast, {
    tap,
    initial: checkCallback("The first callback of broadcast()", initial),
    update: checkCallback("The second callback of broadcast()", update),
  });
  return broadcast;
}

/** Adds a keyed step whose handlers can read a broadcast value. */
export function addWithBroadcast(
  input: Keyed,
  named: Named,
  signature: string,
  logic: KeyedLogic,
  broadcast: object,
): Tap {
  const { builder } = input.tap;
  const { step } = named;
  const definition = definitions.get(broadcast);
  if (definition?.tap.builder !== builder) {
    throw badArgument(
      `broadcast of ${step.label} is not a broadcast of this job.`,
      "Pass stream.broadcast(initial, update).",
    );
  }
  // All changes pass through one subtask, so that all others get them in one order, and hold one value.
  const changes = { ...input, tap: definition.tap, keyOf: () => 0 };
  const ordered = tag({ ...changes, tap: builder.shuffle(changes, step) }, RIGHT);
  const united = withReference(tag(input, LEFT), ordered, step);
  const shuffled = builder.shuffle({ ...input, tap: united, keyOf: keyOfTagged }, step, isChange);

  const shared = { value: undefined };
  const holder = builder.partOf(named, "broadcast");
  const records = builder.add({
    kind: "stateful",
    ...holder,
    inputs: [shuffled.node],
    timed: shuffled.timed,
    signature: SIGNATURE,
    create: (next, task) => new BroadcastHolder(next, holder, definition, shared, task.deployment.subtask === 0),
  });
  const waits = definition.tap.bounded;
  return builder.keyed(records, keyOfTagged, named, signature, {
    ...logic,
    broadcast: shared,
    keepsOutputs: true,
    around: (handlers) => ({
      ...handlers,
      order: handlers.order && taggedOrder(handlers.order),
      onRecord: (tagged, context) =>
        waits && putAside((tagged as Tagged).record, context)
          ? undefined
          : handlers.onRecord((tagged as Tagged).record, context),
      onTimer: (time, context) => (time === LOADED ? catchUp(handlers, context) : handlers.onTimer?.(time, context)),
    }),
  });
}

function isChange(tagged: unknown): boolean {
  return (tagged as Tagged).side === RIGHT;
}

function* catchUp(logic: KeyedLogic, context: LibraryContext): Generator<unknown> {
  for (const record of takeAside(context)) yield* asIterable(logic.onRecord(record, context) ?? []);
}

/** Takes the changes out of the stream and applies them. At a barrier all subtasks have the same value, so one stores it. */
class BroadcastHolder extends Chained implements StatefulOperator {
  readonly #named: Named;
  readonly #definition: Definition;
  readonly #shared: { value: unknown };
  readonly #stores: boolean;

  constructor(next: Operator, named: Named, definition: Definition, shared: { value: unknown }, stores: boolean) {
    super(next);
    this.#named = named;
    this.#definition = definition;
    this.#shared = shared;
    this.#stores = stores;
  }

  restore([stored]: unknown[]): void {
    this.#asStep(() => {
      this.#shared.value = stored
        ? (stored as [unknown])[0]
        : plainResult(this.#definition.initial(), "The first callback of broadcast()");
    });
  }

  push(records: unknown[], times: Times): void {
    if (!isChange(records[0])) this.next.push(records, times);
    else {
      for (const { record } of records as Tagged[]) {
        this.#asStep(
          () => {
            const updated = plainResult(
              this.#definition.update(this.#shared.value, record),
              "The second callback of broadcast()",
            );
            if (updated === undefined)
              throw badArgument(
                "The second callback of broadcast() returned nothing.",
                "Return the new value, also if it is the same object.",
              );
            this.#shared.value = updated;
          },
          { record },
        );
      }
    }
  }

  override barrier(barrier: Barrier): void {
    this.#asStep(() =>
      barrier.add(this.#named.name, {
        kind: "stateful",
        signature: SIGNATURE,
        data: valueToBase64(this.#stores ? [this.#shared.value] : undefined),
      }),
    );
    this.next.barrier(barrier);
  }

  #asStep(work: () => void, subject?: { record: unknown }): void {
    try {
      work();
    } catch (error) {
      throw failureIn(this.#named.step, explainUnstorable(error, "the broadcast value"), subject);
    }
  }
}
