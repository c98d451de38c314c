// The stream from a replication slot, and what is said back to it.
import type { MillraceError, SourceContext } from "../../kit/index.ts";
import type { Database, Query } from "../database.ts";
import { quote } from "../table.ts";
import { lsnOf, lsnText, noteOwner, ownedSlots } from "./slot.ts";
import { captureBroken } from "./untold.ts";
import { Wire } from "./wire.ts";

const STATUS_EVERY_MS = 2_000;
/** The server answers within its `wal_sender_timeout` at the latest, also while it decodes what is not published. */
const SILENCE_MS = 120_000;

export function wentBack(): MillraceError {
  return captureBroken(
    "The server has gone back in time, or is another: its log is not the one that the job has read.",
  );
}

export async function systemOf(query: Query): Promise<string> {
  const [[allowed]] = await query("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')");
  return allowed === "t" ? String(await query("SELECT system_identifier FROM pg_control_system()")) : "";
}

/** Takes the slot from an earlier attempt. Gives the position that it has confirmed, which must not be beyond `lsn`. */
export async function claimSlot(
  query: Query,
  slot: string,
  system: string,
  lsn: number,
  context: SourceContext,
): Promise<number> {
  const [[end]] = await query("SELECT pg_current_wal_lsn()");
  const now = await systemOf(query);
  if ((system && now && system !== now) || lsnOf(end as string) < lsn) throw wentBack();
  const [found] = await query(
    `SELECT wal_status, confirmed_flush_lsn, active_pid, application_name FROM pg_replication_slots
    LEFT JOIN pg_stat_activity ON pid = active_pid WHERE slot_name = $1 AND database = current_database()`,
    [slot],
  );
  if (!found)
    throw captureBroken(`The replication slot ${slot} is gone, and with it the changes since the checkpoint.`);
  const [status, confirmed, pid, reader] = found;
  if (status === "lost" || confirmed === null)
    throw captureBroken(`The server has invalidated the replication slot ${slot}, which held more log than it allows.`);
  if (lsnOf(confirmed) > lsn)
    throw captureBroken(
      `The checkpoint is at ${lsnText(lsn)}, but the slot ${slot} has let go of the log up to ${confirmed}. A later checkpoint of this job covers that.`,
    );
  const [, run, attempt] = reader?.split(" ") ?? [];
  if (pid !== null && run === context.runId && Number(attempt) < context.attempt)
    await query("SELECT pg_terminate_backend($1, 10000)", [pid]);
  const owned = (await ownedSlots(query)).find(({ name }) => name === slot);
  if (owned?.ending) await noteOwner(query, { ...owned, ending: undefined, ended: undefined });
  return lsnOf(confirmed);
}

export class Replication {
  readonly wire: Wire;
  /** How far the log has been received. */
  received = 0;
  #heardMs = performance.now();
  readonly #timer: NodeJS.Timeout;

  private constructor(wire: Wire) {
    this.wire = wire;
    this.#timer = setInterval(() => {
      if (wire.isBehind) this.#heardMs = performance.now();
      const silentMs = performance.now() - this.#heardMs;
      if (silentMs > SILENCE_MS) wire.fail(new Error("timeout expired, with no word from the replication slot"));
      else this.tell(0, silentMs > STATUS_EVERY_MS);
    }, STATUS_EVERY_MS).unref();
  }

  static async start(database: Database, slot: string, from: number, context: SourceContext): Promise<Replication> {
    const name = encodeURIComponent(`millrace ${context.runId} ${context.attempt}`);
    const wire = await Wire.open(database, `replication=database&application_name=${name}`, context.signal);
    const options = `proto_version '1', publication_names '${quote(slot)}'`;
    wire.query(`START_REPLICATION SLOT ${quote(slot)} LOGICAL ${lsnText(from)} (${options})`);
    return new Replication(wire);
  }

  async read(): Promise<Buffer> {
    const bytes = await this.wire.read();
    this.#heardMs = performance.now();
    return bytes;
  }

  /**
   * Lets the server drop the log before `confirmed`. With 0 it confirms nothing, and a server that is shutting down then
   * goes by what was received, rather than wait for a checkpoint.
   */
  tell(confirmed: number, wantsReply = false): void {
    const body = Buffer.alloc(34);
    body.write("r");
    body.writeBigUInt64BE(BigInt(Math.max(this.received, confirmed)), 1);
    body.writeBigUInt64BE(BigInt(confirmed), 9);
    body.writeBigUInt64BE(BigInt(Date.now() - Date.UTC(2000, 0)) * 1000n, 25);
    body[33] = +wantsReply;
    this.wire.send("d", body);
  }

  close(): void {
    clearInterval(this.#timer);
    this.wire.close();
  }
}
