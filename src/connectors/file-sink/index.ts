import { basename, resolve } from "node:path";
import {
  formatS3Location,
  inLanes,
  isS3Location,
  MillraceError,
  parseS3Location,
  type Sink,
  type SinkContext,
} from "../kit/index.ts";
import { type Disk, FILES_AT_ONCE, localDisk, usable } from "./disk.ts";
import { encodingFor, extensionOf } from "./encoders.ts";
import { checkArguments, type FileSinkOptions } from "./options.ts";
import { assertNoInputAmong, assertOutputUnread } from "./own-input.ts";
import {
  isAbandoned,
  isOtherRunsPart,
  isOtherRunsPending,
  isOwnPart,
  partName,
  pendingName,
  SUCCESS,
} from "./part-names.ts";
import { PartWriter, type PendingParts } from "./part-writer.ts";
import { partitioner } from "./partitions.ts";
import { s3Disk } from "./s3-disk.ts";

export type { FileSinkOptions } from "./options.ts";

/** Writes files that appear whole, exactly once, when a checkpoint completes. `folder` is a path or `s3://bucket/folder`. */
export function fileSink<T = unknown>(folder: string, options: FileSinkOptions<T> = {}): Sink<T> {
  return fileSinkOn(localDisk, folder, options as FileSinkOptions);
}

export function fileSinkOn(local: Disk, given: string, options: FileSinkOptions = {}): Sink<unknown, PendingParts> {
  const rolling = checkArguments(given, options);
  const { ifExists = "error" } = options;
  const partitionOf = partitioner(options);
  const placeOf = (
    context: SinkContext,
    folder = isS3Location(given) ? formatS3Location(parseS3Location(given)) : resolve(context.directory, given),
  ): Place => ({
    folder,
    disk: isS3Location(folder) ? s3Disk(context.options) : local,
  });

  // Put off until there is output to show, so that a job that fails at its start leaves the old output as it was.
  const takeOvers = new WeakMap<SinkContext, Promise<void>>();
  const clear = async (place: Place, context: SinkContext, marked: boolean): Promise<void> => {
    const replaced = ifExists === "overwrite" ? replacedAmong(await allNames(place), context) : [];
    // Again, since a resumed job repeats its commits ahead of `check`.
    await assertNoInputAmong(replaced, place.folder, context);
    if (marked) await place.disk.remove(`${place.folder}/${SUCCESS}`);
    await removeAll(place, replaced);
  };
  const takeOver = (place: Place, context: SinkContext, marked: boolean): Promise<void> => {
    const work =
      takeOvers.get(context) ??
      clear(place, context, marked).catch((error: unknown) => {
        takeOvers.delete(context);
        throw error;
      });
    takeOvers.set(context, work);
    return work;
  };

  return {
    async check(context) {
      const place = placeOf(context);
      const names = await usable(place.folder, ifExists === "append" ? place.disk.list(place.folder) : allNames(place));
      if (ifExists === "overwrite") {
        await assertNoInputAmong(replacedAmong(names, context), place.folder, context);
        // A run that has output here is past its start, and goes on.
        if (!names.some((name) => isOwnPart(name, context)))
          await assertOutputUnread(partName(context, 0, extensionOf(options)), place.folder, context);
      }
      const other = names.find((name) => isOtherRunsPart(basename(name), context));
      if (other === undefined || ifExists !== "error") return;
      throw new MillraceError("OUTPUT_EXISTS", {
        message: `${place.folder} holds the output of another run, such as ${other}.`,
        fix: 'Choose another folder, delete that output, or give fileSink the option ifExists: "append" or "overwrite".',
      });
    },

    open: async (context) =>
      new PartWriter({ ...placeOf(context), context, rolling, partitionOf, encoding: await encodingFor(options) }),

    async commit({ folder, parts }, context) {
      const place = placeOf(context, folder);
      const { disk } = place;
      await inLanes(parts, FILES_AT_ONCE, async (part) => {
        const [pending, committed] = [`${folder}/${pendingName(part)}`, `${folder}/${part}`];
        if (!takeOvers.has(context)) {
          // In this order. A _SUCCESS that was there while this part was pending is another run's. In the other order,
          // a replaced attempt that stalls in between would take away the one that its own run has since written.
          const marked = await disk.exists(`${folder}/${SUCCESS}`);
          if (await disk.exists(pending)) await takeOver(place, context, marked);
        }
        await takeOvers.get(context);
        if ((await disk.rename(pending, committed)) || (await disk.exists(committed))) return;
        throw new MillraceError("OUTPUT_LOST", {
          message: `${committed} belongs to a checkpoint, but is neither there nor pending.`,
          fix: "If you moved it away, put it back, or an empty file in its place. Every worker must see the same folder.",
        });
      });
    },

    async sweep(context) {
      if (context.attempt === 1) return;
      const place = placeOf(context);
      const names = await usable(place.folder, place.disk.list(place.folder));
      await usable(
        place.folder,
        removeAll(
          place,
          names.filter((name) => isAbandoned(name, context)),
        ),
      );
    },

    async finish(context) {
      const place = placeOf(context);
      await takeOver(place, context, false);
      await (await usable(place.folder, place.disk.create(`${place.folder}/${SUCCESS}`))).close(true);
    },
  };
}

interface Place {
  disk: Disk;
  folder: string;
}

async function allNames({ disk, folder }: Place): Promise<string[]> {
  return [...(await disk.list(folder)), ...(await disk.listPartitions(folder))];
}

/** What `ifExists: "overwrite"` deletes. */
function replacedAmong(names: string[], context: SinkContext): string[] {
  return names.filter((name) => isOtherRunsPart(basename(name), context) || isOtherRunsPending(name, context));
}

async function removeAll({ disk, folder }: Place, names: string[]): Promise<void> {
  await inLanes(names, FILES_AT_ONCE, (name) => disk.remove(`${folder}/${name}`));
}
