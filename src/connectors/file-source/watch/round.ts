// One round of a watcher: it brings the followed files up to date, and hands out what is new in them.
import { dirname } from "node:path";
import { withoutCompressionSuffix } from "../../../formats/compression.ts";
import {
  codeOf,
  type Enumerated,
  isMillraceError,
  isS3Location,
  type MillraceError,
  type SourceContext,
} from "../../kit/index.ts";
import { isFileChanged } from "../errors.ts";
import type { FileReader } from "../file-reader.ts";
import { foldersOf, typeFolders } from "../partitions.ts";
import type { Seen, Store } from "../store.ts";
import { ALL, Content } from "./content.ts";
import { groupBy, isAway, isCopyOf, isUntouched, type Looking, matchFiles } from "./matching.ts";
import { copiedFrom, inReadingOrder, isGeneration, isRotation, logOf } from "./names.ts";
import { nextPart } from "./next-part.ts";
import { isForgotten, isOverdue, QUIET_MS, stopsAtBlock } from "./patience.ts";
import type { Followed, Part, WatchState } from "./state.ts";
import type { Survey } from "./survey.ts";

export interface RoundSetting {
  input: string;
  reader: FileReader;
  store: Store;
  context: SourceContext;
  nowMs: number;
  /** Whether this is the job's first round. */
  first: boolean;
}

/** A followed file that is there. `known` is this round's own copy. */
interface Present {
  known: Followed;
  file: Seen;
  changed: boolean;
  /** This round found it. */
  fresh: boolean;
}

/** A larger file that was not whole is read through again only after a round in which it did not change. */
const RETRIED_BYTES = 2 ** 22;
/** The clock of a file system ticks more coarsely than the job's. */
const CLOCK_SLACK_MS = 2_000;

export class Round {
  readonly #state: WatchState;
  readonly #survey: Survey;
  readonly #setting: RoundSetting;
  readonly #looking: Looking;
  readonly #parts: Part[] = [];
  /** The files that seem to be copies made by a rotation, and the originals that it may empty at any moment. */
  readonly #copies = new Set<Present>();
  readonly #copied = new Set<Present>();
  /**
   * Where one file is always unfinished, the watermark would never move. So after a while only a file that has been
   * overtaken holds it, and new files queue behind an unfinished one until the watermark has had its turn.
   */
  readonly #draining: boolean;

  constructor(state: WatchState, survey: Survey, setting: RoundSetting) {
    this.#state = state;
    this.#survey = survey;
    this.#setting = setting;
    this.#looking = { store: setting.store, signal: setting.context.signal };
    this.#draining = setting.nowMs - (state.heldSinceMs ?? setting.nowMs) >= QUIET_MS;
  }

  async run(): Promise<Enumerated<Part, WatchState>> {
    const { nowMs } = this.#setting;
    const matches = await matchFiles(this.#state.files, this.#survey, this.#looking);
    const found = this.#present(matches);
    await this.#findCopies(found);
    const present = found.filter(({ file, fresh }) => !fresh || !this.#survey.tooNew.has(file.path));
    const holds = (await this.#handOut(present)) || (present.length < found.length && !this.#draining);
    const gone = this.#stillAwaited(matches, found);
    const state: WatchState = {
      ...this.#state,
      startedMs: this.#setting.first ? startOf(this.#survey, nowMs) : this.#state.startedMs,
      parts: this.#state.parts + this.#parts.length,
      files: [...present.map(({ known }) => known), ...gone].map(withoutBlanks),
      heldSinceMs: holds ? (this.#state.heldSinceMs ?? nowMs) : undefined,
    };
    return { splits: this.#parts, state, holdsWatermark: holds };
  }

  /** In reading order: the followed files, and then the new ones. */
  #present(matches: Map<Followed, Seen>): Present[] {
    const { nowMs, first } = this.#setting;
    const { files, outside, names, folders } = this.#survey;
    const place = ({ path, size, version, identity, writtenMs }: Seen): Omit<Followed, "lane" | "changedMs"> => {
      return { path, size, version, identity, writtenMs, folder: folders.get(dirname(path)), goneSinceMs: undefined };
    };
    const present: Present[] = [];
    const taken = new Set<Seen>();
    for (const old of this.#state.files) {
      const file = matches.get(old);
      if (!file || (old.passOver === "always" && !outside.has(file.path))) continue;
      const touched = !isUntouched(old, file);
      const changed = touched || (old.path !== file.path && old.waiting !== undefined);
      const grew = old.grew || (old.path === file.path && old.size > 0 && file.size > old.size);
      const lane = old.read ? old.lane : logOf(file.path, names);
      const known = { ...old, ...place(file), lane, grew, changedMs: changed ? nowMs : old.changedMs };
      present.push({ known, file, changed, fresh: false });
      taken.add(file);
    }
    const news = files.filter(
      (file) => !taken.has(file) && (!outside.has(file.path) || isGeneration(file.path, names)),
    );
    for (const file of inReadingOrder(news, names)) {
      const known: Followed = { ...place(file), lane: logOf(file.path, names), changedMs: nowMs };
      // The glob leaves out the generations that were rotated before the job started.
      if (outside.has(file.path) && (first || file.writtenMs < this.#state.startedMs - CLOCK_SLACK_MS))
        known.passOver = "always";
      present.push({ known, file, changed: true, fresh: true });
    }
    return present;
  }

  /** A copy under a rotated name waits to see its original go. So does the original, which is about to be emptied. */
  async #findCopies(present: Present[]): Promise<void> {
    const unread = present.filter(({ known, file, changed }) => {
      return !known.read && !known.passOver && file.size > 0 && (changed || (known.waiting ?? "change") !== "change");
    });
    const byName = groupBy(unread.length > 0 ? present : [], ({ file }) => withoutCompressionSuffix(file.path));
    for (const copy of unread) {
      const { path } = copy.file;
      const outlasted = this.#setting.nowMs - copy.known.changedMs >= QUIET_MS;
      if (outlasted && !this.#survey.outside.has(path)) continue;
      for (const original of copiedFrom(path).flatMap((name) => byName.get(name) ?? [])) {
        const { known, file } = original;
        if (!isRotation(file.path, path) || file.size === 0 || this.#copies.has(original)) continue;
        if (!known.read && !known.passOver && file.path.length > path.length) continue;
        if (!(await isCopyOf(copy.file, file, known.read?.print, this.#looking).catch(falseIfDamaged))) continue;
        if (outlasted) copy.known.passOver = "always";
        else this.#copies.add(copy);
        if (!outlasted && withoutCompressionSuffix(path) === path) this.#copied.add(original);
        break;
      }
    }
  }

  /** Tells whether a file that waits holds the watermark. */
  async #handOut(present: Present[]): Promise<boolean> {
    const { nowMs } = this.#setting;
    const waiting: { known: Followed; holdsAnyway: boolean }[] = [];
    let overtaken = 0;
    let queued = false;
    for (const each of present) {
      const { known, changed } = each;
      const [wasBegun, partsBefore] = [known.read !== undefined, this.#parts.length];
      const due = changed || known.waiting === "turn" || known.passOver === "once" || isOverdue(known, nowMs);
      if (this.#copies.has(each) || (due && (this.#copied.has(each) || (queued && !wasBegun)))) known.waiting = "turn";
      else if (due || known.putOff) await this.#examine(each);
      const gave = this.#parts.length > partsBefore;
      if (gave && !wasBegun) overtaken = waiting.length;
      const waits = known.waiting !== undefined && known.waiting !== "change" && !known.passOver;
      if (gave || !waits) known.overtaken = undefined;
      if (!waits) continue;
      // The half line at the end of a busy log is no different from the lines that have yet to be written.
      waiting.push({ known, holdsAnyway: !this.#draining && known.waiting !== "empty" && !(gave && wasBegun) });
      queued ||= this.#draining && !known.overtaken && !known.grew && known.waiting !== "turn";
    }
    for (const { known } of waiting.slice(0, overtaken)) known.overtaken = true;
    return waiting.some(({ known, holdsAnyway }) => holdsAnyway || known.overtaken);
  }

  async #examine({ known, file, changed }: Present): Promise<void> {
    const { reader, store, context, nowMs } = this.#setting;
    const { signal } = context;
    const overdue = !changed && isOverdue(known, nowMs);
    known.putOff = changed && known.waiting === "rest" && !known.read && file.size > RETRIED_BYTES;
    if (known.putOff) return;
    if (file.size === 0) {
      if (known.passOver === "once") known.passOver = undefined;
      known.waiting = overdue || isS3Location(file.path) ? "change" : "empty";
      return;
    }
    const quiet = overdue || (known.waiting === "turn" && isOverdue({ ...known, waiting: "line" }, nowMs));
    const lineIsWhole = quiet && !stopsAtBlock(known);
    try {
      await Content.with(file, store, signal, async (content) => {
        if (known.passOver) return passOver(known, content);
        const { part, read, rest, said } = await nextPart(content, known, { reader, signal, lineIsWhole });
        const giveUp = overdue && rest !== undefined && known.waiting !== "fault";
        Object.assign(known, { read, waiting: giveUp ? "change" : rest });
        if (giveUp && rest === "rest") this.#warnOfAbandoned(`${file.name} ends inside a record.`);
        if (!part || !read) return;
        const { lane, identity, folder } = known;
        const id = `${file.name}#${this.#state.parts + this.#parts.length}`;
        const found = foldersOf(file.path, this.#setting.input, context.directory);
        const folders = found.length > 0 && { folders: typeFolders([{ folders: found, said }])[0] };
        this.#parts.push({ ...part, ...folders, id, lane, identity, folder, print: read.print });
      });
    } catch (error) {
      // Without a version, the next round has to tell by its bytes which file this is.
      if (isFileChanged(error)) Object.assign(known, { waiting: "turn", version: "" });
      else if (!isMillraceError(error) || error.retry !== "never") throw error;
      else this.#meetFault(known, error, overdue);
    }
  }

  /** A file that is still being written may look wrong in any way, and may yet be renamed. */
  #meetFault(known: Followed, error: MillraceError, overdue: boolean): void {
    const { first } = this.#setting;
    if (known.passOver === "always") {
      known.waiting = undefined;
      return;
    }
    const hopeless = first && ["UNKNOWN_FORMAT", "NOT_SUPPORTED", "FILE_UNREADABLE"].includes(error.code);
    if (hopeless || isS3Location(known.path)) throw error;
    const cutShort = error.code === "FILE_DAMAGED" && (error.message.includes("cut short") || known.size < 8);
    if (overdue && !cutShort) throw error;
    if (overdue) this.#warnOfAbandoned(error.message);
    known.waiting = overdue ? "change" : cutShort ? "rest" : "fault";
  }

  #warnOfAbandoned(what: string): void {
    this.#setting.context.warn(
      `${what} It has stopped changing. The rest is read when it is complete, and holds the watermark no longer.`,
    );
  }

  /** The followed files that were not found, and may yet be. */
  #stillAwaited(matches: Map<Followed, Seen>, present: Present[]): Followed[] {
    const { nowMs, context } = this.#setting;
    const unfinished = present.filter(({ known }) => !known.read && known.waiting === "rest");
    const away = this.#state.files.find((known) => known.goneSinceMs === undefined && isAway(known, this.#survey));
    if (away && this.#survey.files.length === 0)
      context.warn(`The folder ${dirname(away.path)} is missing or not mounted. Watching goes on when it is back.`);
    const identities = new Set(this.#survey.files.map(({ identity }) => identity));
    return this.#state.files.flatMap((known) => {
      if (matches.has(known) || !(known.read || known.passOver === "once")) return [];
      // An inode that is there, and did not match, has been rewritten: only a copy can continue it.
      const identity = identities.has(known.identity) ? undefined : known.identity;
      if (known.goneSinceMs === undefined) return [{ ...known, identity, goneSinceMs: nowMs }];
      if (unfinished.some(({ file }) => isRotation(known.path, file.path))) return [known];
      if (!isForgotten(known, this.#survey, nowMs)) return [known];
      if (known.waiting === "line" || known.waiting === "rest")
        context.warn(`${known.path} was deleted or replaced while its last record was unfinished, which is lost.`);
      return [];
    });
  }
}

/** By the store's clock where a file shows it, since that may be behind the job's. */
function startOf({ files }: Survey, nowMs: number): number {
  const latestMs = files.reduce((latest, { arrivedMs }) => Math.max(latest, arrivedMs), 0);
  return Math.min(nowMs, latestMs || nowMs);
}

/** Its print lets the file be known when it is rotated or compressed. */
async function passOver(known: Followed, content: Content): Promise<void> {
  known.read = { print: await content.ends(ALL) };
  known.waiting = undefined;
  if (known.passOver === "once") known.passOver = undefined;
  if (known.read.print.bytes === 0) known.read = undefined;
}

function falseIfDamaged(error: unknown): false {
  if (codeOf(error) === "FILE_DAMAGED" || codeOf(error) === "FILE_UNREADABLE") return false;
  throw error;
}

/** Checkpoints keep an entry for every file, so each field counts. */
function withoutBlanks(known: Followed): Followed {
  return Object.fromEntries(Object.entries(known).filter(([, value]) => value !== undefined && value)) as Followed;
}
