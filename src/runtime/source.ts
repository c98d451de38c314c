/** A part of a source that one subtask reads in order: a file, a byte range, a partition. It must be plain data. */
export interface Split {
  /** Unique within the source. */
  readonly id: string;
}

export interface SourceBatch<T, Position> {
  /** Handed over for good: the reader must not touch the array or its records again. May be empty. */
  records: T[];
  /** Where reading resumes after these records. Plain data, and never changed once yielded. */
  position: Position;
  /** Where a record came from, such as `orders.csv:12`. Called only to word an error. */
  locate?(index: number): string;
}

export interface SourceContext {
  /** The id that the job gave this source. */
  readonly id: string;
  readonly parallelism: number;
  /** The client's directory. Resolve relative paths against it. */
  readonly directory: string;
  /** The `s3.*` options of the supervisor, as they were given. */
  readonly options: Readonly<Record<string, string>>;
  /** Aborted when the attempt stops. */
  readonly signal: AbortSignal;
  /** Logs a line with the job's id. */
  warn(message: string): void;
}

export interface ReadContext extends SourceContext {
  /** How many records the next batch should hold at most. It shrinks behind slow steps, so read it each time. */
  readonly batchSize: number;
  /** Milliseconds on a clock that never jumps. */
  now(): number;
  /** Rejects when the attempt stops. */
  sleep(ms: number): Promise<void>;
  /**
   * Counts a bad record that was left out. It goes to the source's dead letters, or else the first few are logged: the
   * job's own log gets `reason`, and the process's log only `place`, such as `orders.csv:12`.
   */
  skipped(reason: string, record?: unknown, place?: string): void;
}

/** A source's dead letter. */
export interface BadRecord {
  /** The cause, with the place. */
  reason: string;
  /** As much of it as could be read, such as its text. */
  record?: unknown;
}

export interface SplitProgress<S extends Split, Position> {
  split: S;
  /** Undefined if nothing has been read. */
  position: Position | undefined;
  /** Whether it has been read to its end. */
  done: boolean;
}

/** Where records come from. Reading a split again from a position must give the same records. */
export interface Source<T, S extends Split = Split, Position = unknown> {
  /** Whether every split ends. A subtask reads bounded splits one after another, and unbounded ones all at once. */
  readonly bounded: boolean;
  /** For a source that never ends although each of its splits does. They are then read one after another. */
  readonly splitsEnd?: boolean;
  /** It reads file descriptor 0, which only `millrace run` passes on. As that cannot be read again, the job never restarts. */
  readonly readsStandardInput?: boolean;
  /** Makes it an error for a job not to read this source's `deadLetters()`. */
  readonly needsDeadLetters?: boolean;
  /** Called on one subtask when a job starts without a checkpoint. From then on, checkpoints keep the list. */
  splits(context: SourceContext): S[] | Promise<S[]>;
  /** Reads a split from `position`, or from its start if that is undefined. Usually a generator. */
  read(
    split: S,
    position: Position | undefined,
    context: ReadContext,
  ): Iterable<SourceBatch<T, Position>> | AsyncIterable<SourceBatch<T, Position>>;
  /**
   * For an endless source whose splits appear while it runs. Every subtask calls it again and again, and it returns those
   * whose id is `wanted`. An id is wanted by one subtask, once.
   */
  discover?(wanted: (id: string) => boolean, context: SourceContext): S[] | Promise<S[]>;
  /** Milliseconds between two calls of `discover`. Defaults to 10,000. */
  readonly discoverEveryMs?: number;
  /** Tells of this subtask's positions in a checkpoint that has completed. It may be left out, and an error is only logged. */
  checkpointed?(progress: SplitProgress<S, Position>[], context: SourceContext): void | Promise<void>;
  /** For a source whose splits depend on the parallelism: divides the unread rest anew when that has changed. */
  resplit?(progress: SplitProgress<S, Position>[], context: SourceContext): S[];
}
