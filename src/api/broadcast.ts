// Adds the nodes of `broadcast()`, and of the keyed steps that read its value.
import { badArgument } from "../base/errors.ts";
import {
  BROADCAST_SIGNATURE,
  BroadcastHolder,
  type BroadcastValue,
  isChange,
  withBroadcast,
} from "../operators/broadcast.ts";
import { keyOfTagged, LEFT, RIGHT } from "../operators/two-inputs.ts";
import { checkCallback } from "../runtime/callbacks.ts";
import type { KeyedLogic } from "../runtime/keyed-logic.ts";
import type { Named } from "../runtime/plan.ts";
import type { Keyed, Tap } from "./plan-builder.ts";
import { tag, withReference } from "./two-inputs.ts";
import type { Broadcast } from "./types.ts";

interface Definition extends BroadcastValue {
  tap: Tap;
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
  const ordered = tag({ ...changes, tap: builder.shuffle(changes, step) }, RIGHT, step);
  const united = withReference(tag(input, LEFT, step), ordered, step);
  const shuffled = builder.shuffle({ ...input, tap: united, keyOf: keyOfTagged }, step, isChange);

  const shared = { value: undefined };
  const holder = builder.partOf(named, "broadcast");
  const records = builder.add({
    kind: "stateful",
    ...holder,
    inputs: [shuffled.node],
    timed: shuffled.timed,
    signature: BROADCAST_SIGNATURE,
    create: (next, task) => new BroadcastHolder(next, holder, definition, shared, task.deployment.subtask === 0),
  });
  return builder.keyed(records, keyOfTagged, named, signature, withBroadcast(logic, shared, definition.tap.bounded));
}
