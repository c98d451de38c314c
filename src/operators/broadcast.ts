// Keeps one value, made from a stream of changes, in every subtask of a keyed step.
import { badArgument } from "../base/errors.ts";
import { plainResult } from "../runtime/callbacks.ts";
import { valueToBase64 } from "../runtime/codec/general.ts";
import { type KeyedLogic, type LibraryContext, LOADED } from "../runtime/keyed-logic.ts";
import { type Barrier, Chained, type Operator, type Times } from "../runtime/operator.ts";
import type { Named, StatefulOperator } from "../runtime/plan.ts";
import { asIterable, explainUnstorable, failureIn } from "../runtime/step.ts";
import { putAside, RIGHT, type Tagged, taggedOrder, takeAside } from "./two-inputs.ts";

export const BROADCAST_SIGNATURE = "broadcast";

export interface BroadcastValue {
  initial(): unknown;
  update(current: unknown, change: unknown): unknown;
}

/** Gives handlers the broadcast value. With `waits`, records are put aside until all changes are in. */
export function withBroadcast(logic: KeyedLogic, shared: { value: unknown }, waits: boolean): KeyedLogic {
  return {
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
  };
}

export function isChange(tagged: unknown): boolean {
  return (tagged as Tagged).side === RIGHT;
}

function* catchUp(logic: KeyedLogic, context: LibraryContext): Generator<unknown> {
  for (const record of takeAside(context)) yield* asIterable(logic.onRecord(record, context) ?? []);
}

/** Takes the changes out of the stream and applies them. At a barrier all subtasks have the same value, so one stores it. */
export class BroadcastHolder extends Chained implements StatefulOperator {
  readonly #named: Named;
  readonly #definition: BroadcastValue;
  readonly #shared: { value: unknown };
  readonly #stores: boolean;

  constructor(next: Operator, named: Named, definition: BroadcastValue, shared: { value: unknown }, stores: boolean) {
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
        signature: BROADCAST_SIGNATURE,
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
