import { randomBytes, randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { directoryStorage } from "../../src/storage/directory.ts";
import { MemoryStorage } from "../../src/storage/memory.ts";
import { openStorage } from "../../src/storage/open.ts";
import { S3Storage } from "../../src/storage/s3.ts";
import { type S3Limits, s3Options } from "../../src/storage/s3-options.ts";
import type { Storage } from "../../src/storage/storage.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";
import { project } from "../support/files.ts";
import { defines, millrace, until } from "../support/processes.ts";
import { errorBody, s3Front } from "../support/s3-front.ts";
import { type Minio, startMinio } from "./minio-server.ts";
import { describeWith } from "./programs.ts";

const BYTES = Buffer.from("state");

async function textAt(storage: Storage, location: string): Promise<string | undefined> {
  const bytes = await storage.read(location);
  return bytes && Buffer.from(bytes).toString();
}

function contract(open: () => [storage: Storage, root: string]): void {
  test("a file is missing, written, replaced and removed", async () => {
    const [storage, root] = open();
    expect(await storage.read(`${root}/a`)).toBeUndefined();
    for (const text of ["one", "two", ""]) {
      await storage.write(`${root}/a`, Buffer.from(text));
      expect(await textAt(storage, `${root}/a`)).toBe(text);
    }
    await storage.remove(`${root}/a`);
    await storage.remove(`${root}/a`);
    expect(await storage.read(`${root}/a`)).toBeUndefined();
  });

  test("a folder lists its own files, and is removed without its namesakes", async () => {
    const [storage, root] = open();
    for (const name of ["job/a", "job/deep/b", "job-2/c", "job.probe"]) await storage.write(`${root}/${name}`, BYTES);
    expect(await storage.list(`${root}/job`)).toEqual(["a"]);
    await storage.removeFolder(`${root}/job`);
    await storage.removeFolder(`${root}/job`);
    expect(await storage.list(`${root}/job`)).toEqual([]);
    expect(await storage.read(`${root}/job/deep/b`)).toBeUndefined();
    expect(await storage.list(`${root}/job-2`)).toEqual(["c"]);
    expect(await storage.list(root)).toEqual(["job.probe"]);
  });

  test("names keep their odd characters", async () => {
    const [storage, root] = open();
    const names = ["a b", "a+b", "a%20b", "a?b#c", "a&<b>'", "größe-日本", "007"];
    for (const name of names) await storage.write(`${root}/${name}`, Buffer.from(name));
    expect((await storage.list(root)).sort()).toEqual(names.toSorted());
    for (const name of names) expect(await textAt(storage, `${root}/${name}`)).toBe(name);
    await storage.removeFolder(root);
    expect(await storage.list(root)).toEqual([]);
  });
}

describe("storage in a directory", () => contract(() => [directoryStorage, project()]));
describe("storage in memory", () => contract(() => [new MemoryStorage(), "/root"]));

describeWith(["minio"], "storage in S3", () => {
  let minio: Minio;
  beforeAll(async () => {
    minio = await startMinio();
  });
  afterAll(() => minio?.stop());

  const newFolder = () => `s3://${minio.bucket}/${randomUUID()}`;
  const s3 = (settings = {}, limits: Partial<S3Limits> = {}) =>
    new S3Storage(s3Options({ ...minio.settings, ...settings }), limits);
  const everyCall = (storage: Storage, location: string) =>
    Promise.all(
      [
        storage.read(location),
        storage.write(location, BYTES),
        storage.list(location),
        storage.remove(location),
        storage.removeFolder(location),
      ].map((call) => call.catch((error) => error)),
    );

  async function behindProxy(limits: Partial<S3Limits> = {}) {
    const proxy = await faultyProxy(minio.port);
    onTestFinished(() => proxy.close());
    return { proxy, storage: s3({ "s3.endpoint": `http://127.0.0.1:${proxy.port}` }, limits) };
  }

  contract(() => [openStorage(minio.settings), newFolder()]);

  test("a folder of more than 1,000 files is listed and removed whole", async () => {
    const [storage, folder] = [s3(), `s3://${minio.bucket}/many`];
    const names = Array.from({ length: 1_020 }, (_, index) => `file-${index}`);
    for (let from = 0; from < names.length; from += 30) {
      await Promise.all(names.slice(from, from + 30).map((name) => storage.write(`${folder}/${name}`, BYTES)));
    }
    expect((await storage.list(folder)).sort()).toEqual(names.sort());
    await storage.removeFolder(folder);
    expect(await minio.keys("many/")).toEqual([]);
  });

  test("a file that is uploaded in parts comes back the same", async () => {
    const partBytes = 5 * 1024 * 1024;
    const [storage, location, bytes] = [s3({}, { partBytes }), newFolder(), randomBytes(2 * partBytes + 17)];
    await storage.write(location, bytes);
    expect(bytes.equals((await storage.read(location)) as Uint8Array)).toBe(true);
  });

  test("a write whose connection is cut is tried again", async () => {
    const { proxy, storage } = await behindProxy();
    proxy.set("drop-replies");
    const writing = storage.write(`s3://${minio.bucket}/cut/a`, BYTES);
    await until("the first try has arrived", async () => (await minio.keys("cut/")).length > 0);
    proxy.set("none");
    await expect(writing).resolves.toBeUndefined();
  });

  test("every call into a black hole fails in time, and the storage works again afterwards", async () => {
    const { proxy, storage } = await behindProxy({ requestTimeoutMs: 1_000 });
    const location = newFolder();
    proxy.set("black-hole");
    for (const error of await everyCall(storage, location)) {
      expect(error).toMatchObject({ code: "STORAGE_UNAVAILABLE", retry: "always" });
      expect(error.message).toContain(location);
    }
    proxy.set("none");
    await expect.poll(() => storage.list(location)).toEqual([]);
  });

  test.each(["s3.access-key", "s3.secret-key"])("a wrong %s is named, and no secret is", async (key) => {
    for (const error of await everyCall(s3({ [key]: "not-the-right-one" }), newFolder())) {
      expect(error).toMatchObject({ code: "STORAGE_DENIED", retry: "always", fix: expect.stringContaining(key) });
      for (const secret of ["not-the-right-one", minio.settings["s3.secret-key"]]) {
        expect(error.message).not.toContain(secret);
      }
    }
  });

  const behindFront = async (answer: Parameters<typeof s3Front>[1]) =>
    s3({ "s3.endpoint": await s3Front(minio.port, answer) }, { maxAttempts: 1 });
  const isBatchDeletion = ({ url }) => /\?delete/.test(url);

  /** Runs a job that writes one record to `folder`, and keeps its checkpoints below it. */
  async function runBehind(answer: Parameters<typeof s3Front>[1], folder: string) {
    const cwd = project({
      "job.ts": `import { defineJob, fileSink, fromArray } from "millrace";
        export default defineJob("s3", (job) => job.read("in", fromArray([1])).write("out", fileSink("${folder}")));`,
    });
    const settings = {
      ...minio.settings,
      "s3.endpoint": await s3Front(minio.port, answer),
      "execution.checkpointing.dir": `${folder}/checkpoints`,
    };
    return millrace(["run", "job.ts", ...defines(settings)], { cwd });
  }

  test("a server that needs Content-MD5 gets it, and one without DeleteObjects gets single deletions", async () => {
    const needsMd5 = (request) =>
      (request.method === "DELETE" && { status: 403 }) ||
      (isBatchDeletion(request) &&
        !request.headers["content-md5"] && { status: 400, body: errorBody("MissingContentMD5") });
    const lacksBatches = (request) => isBatchDeletion(request) && { status: 501, body: errorBody("NotImplemented") };
    for (const answer of [needsMd5, lacksBatches]) {
      const [storage, folder] = [await behindFront(answer), newFolder()];
      for (const name of ["a", "b"]) await storage.write(`${folder}/${name}`, BYTES);
      await storage.removeFolder(folder);
      expect(await storage.list(folder)).toEqual([]);
    }
  });

  test("a job whose checkpoints cannot be deleted ends, and says so", async () => {
    const denied = (request) => isBatchDeletion(request) && { status: 403, body: errorBody("AccessDenied") };
    const { code, stderr } = await runBehind(denied, newFolder());
    expect([code, stderr]).toEqual([0, expect.stringMatching(/checkpoints are not deleted.*AccessDenied/)]);
  });

  test.each([301, 307, 400])("an answer %i that names the bucket's region is followed from then on", async (status) => {
    let misdirected = 0;
    const storage = await behindFront(({ headers }) => {
      if (headers.authorization?.includes("/eu-west-1/")) return undefined;
      misdirected++;
      return { status, headers: { "x-amz-bucket-region": "eu-west-1" } };
    });
    const location = newFolder();
    await storage.write(location, BYTES);
    expect([await textAt(storage, location), misdirected]).toEqual(["state", 1]);
  });

  test.each([
    [{}, "another region"],
    [{ "x-amz-bucket-region": "eu-west-1" }, "the region eu-west-1"],
  ])("a redirect with the headers %o that leads nowhere ends the job, and is named", async (headers, cause) => {
    const { code, stderr } = await runBehind(() => ({ status: 301, headers }), newFolder());
    expect([code, stderr]).toEqual([1, expect.stringMatching(new RegExp(`${cause}.*s3.region`, "s"))]);
  });

  test.each([errorBody("InternalError"), " \n ", "<html>Welcome</html>", "<CopyObjectResult><ETag>"])(
    "the status 200 with the body %j is no copy, no listing and no upload",
    async (body) => {
      const location = newFolder();
      await s3().write(location, BYTES);
      const storage = await behindFront(() => ({ status: 200, body }));
      const completes = ({ method, url }) => method === "POST" && url.includes("uploadId=") && { status: 200, body };
      const inParts = s3({ "s3.endpoint": await s3Front(minio.port, completes) }, { partBytes: 3, maxAttempts: 1 });
      const failure = { code: "STORAGE_UNAVAILABLE" };
      await expect(storage.copy(location, `${location}-copy`)).rejects.toMatchObject(failure);
      await expect(storage.list(location)).rejects.toMatchObject(failure);
      await expect(inParts.write(location, BYTES)).rejects.toMatchObject(failure);
    },
  );

  test("a listing that is cut off without a way to go on is an error", async () => {
    const body = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>";
    await expect((await behindFront(() => ({ status: 200, body }))).list(newFolder())).rejects.toThrow("only some");
  });

  test("a job's output survives copies that fail with the status 200", async () => {
    let failures = 5;
    const failing = ({ headers }) =>
      headers["x-amz-copy-source"] && failures-- > 0 && { status: 200, body: errorBody("InternalError") };
    const folder = newFolder();
    expect((await runBehind(failing, folder)).code).toBe(0);
    expect(await s3().list(folder)).toEqual(["_SUCCESS", expect.stringMatching(/^part-/)]);
  });

  test("a missing bucket is not mistaken for a missing file", async () => {
    for (const error of await everyCall(s3(), "s3://absent/a")) {
      expect(error).toMatchObject({ code: "STORAGE_BUCKET_MISSING", retry: "always" });
      expect(error.message).toContain("s3://absent/a");
    }
  });
});
