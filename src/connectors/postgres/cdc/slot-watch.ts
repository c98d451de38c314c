// Tells how much log the slots hold on the server's disk, and lists them for `millrace postgres`.
import type { SourceContext } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import type { Leftover } from "../leftover.ts";
import { dropSlot, ownedSlots } from "./slot.ts";

export const WARN_BYTES = 2 ** 30;
const WARN_EVERY_MS = 600_000;

interface Held {
  bytes: number;
  active: boolean;
}

async function heldBySlots(query: Query): Promise<Map<string, Held>> {
  const rows = await query(
    "SELECT slot_name, coalesce(pg_current_wal_lsn() - restart_lsn, 0), active FROM pg_replication_slots WHERE database = current_database()",
  );
  return new Map(
    rows.map(([name, bytes, active]) => [name as string, { bytes: Number(bytes), active: active === "t" }]),
  );
}

function sizeText(bytes: number): string {
  return bytes < 2 ** 30 ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}

export class SlotWatch {
  readonly #warnBytes: number;
  #warnedMs = Number.NEGATIVE_INFINITY;

  constructor(warnBytes: number) {
    this.#warnBytes = warnBytes;
  }

  /** No job watches the slot of one that has ended, so those that run warn of it too. */
  async look(query: Query, slot: string, context: SourceContext): Promise<void> {
    const held = await heldBySlots(query);
    this.report(held.get(slot)?.bytes ?? 0, context);
    const large = [...held].filter(
      ([name, { bytes, active }]) => bytes > this.#warnBytes && (name === slot || !active),
    );
    if (large.length === 0 || performance.now() - this.#warnedMs < WARN_EVERY_MS) return;
    this.#warnedMs = performance.now();
    const ours = new Set((await ownedSlots(query)).map(({ name }) => name));
    for (const [name, { bytes }] of large.filter(([name]) => ours.has(name))) {
      const advice =
        name === slot
          ? "The job is behind, or a transaction has been open for long. max_slot_wal_keep_size sets a limit."
          : `No job reads it. If none will resume from it, run: millrace postgres clear ${name}`;
      context.warn(`The replication slot ${name} holds ${sizeText(bytes)} of log on PostgreSQL's disk. ${advice}`);
    }
  }

  report(bytes: number, context: SourceContext): void {
    context.gauge(`${context.id.replace(/\W/g, "_")}_slot_bytes`, bytes);
  }
}

export async function slotLeftovers(query: Query): Promise<Leftover[]> {
  const held = await heldBySlots(query);
  return (await ownedSlots(query)).map(({ name, ending, ended }) => {
    const slot = held.get(name);
    return {
      kind: "slot",
      name,
      schema: "",
      state: slot?.active ? "running" : (ending ?? "unknown"),
      endTime: slot?.active ? undefined : ended,
      holds: slot ? `${sizeText(slot.bytes)} of log` : "a publication",
      risk: slot?.active ? "a job reads it" : ending || !slot ? undefined : "its job is not known to have ended",
      clear: (own) => dropSlot(own, name),
    };
  });
}
