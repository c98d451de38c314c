// Steps that are added to the SDK's handling of a request, where its own fall short.
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";

type Exchange = { request: { headers: Record<string, string>; body?: string | Uint8Array } };
type Outcome = { response: { statusCode: number; body: Readable } };
type Handler = (exchange: Exchange) => Promise<Outcome>;
type Middleware = (next: Handler, context: { commandName: string }) => Handler;

export interface MiddlewareStack {
  add(middleware: Middleware, options: { step: "build" | "deserialize"; priority?: "low" }): void;
}

/** The root element of a good answer. Servers differ in how its name ends. */
const RESULTS: Record<string, RegExp | undefined> = {
  CopyObjectCommand: /^CopyObjectResult$/,
  CreateMultipartUploadCommand: /MultipartUpload/,
  CompleteMultipartUploadCommand: /^CompleteMultipartUpload/,
  ListObjectsV2Command: /^List/,
};

export function addMiddleware(stack: MiddlewareStack): void {
  stack.add(contentMd5, { step: "build" });
  // The priority is low, so that this step sees the answer before the SDK parses it.
  stack.add(checkedAnswer, { step: "deserialize", priority: "low" });
}

/** The SDK sends a CRC-32 in its place, which many servers do not know. */
const contentMd5: Middleware = (next, { commandName }) =>
  commandName !== "DeleteObjectsCommand"
    ? next
    : (exchange) => {
        const { headers, body = "" } = exchange.request;
        try {
          headers["content-md5"] = createHash("md5").update(body).digest("base64");
        } catch {
          // In FIPS mode there is no MD5. If the server insists, the objects are deleted one by one.
        }
        return next(exchange);
      };

/**
 * S3 may send the status 200 before it does the work, and the outcome in the body. The SDK notices an error there only
 * if nothing follows `</Error>`, and takes any other body for a success: a copy that was made, or an empty folder.
 */
const checkedAnswer: Middleware = (next, { commandName }) =>
  commandName === "GetObjectCommand"
    ? next
    : async (exchange) => {
        const outcome = await next(exchange);
        const { response } = outcome;
        if (response.statusCode >= 300) return outcome;
        const body = await buffer(response.body);
        const fault = faultIn(body.toString(), RESULTS[commandName]);
        // With this status the SDK tries again.
        if (fault) throw Object.assign(fault, { $metadata: { httpStatusCode: 503 } });
        response.body = Readable.from([body], { objectMode: false });
        return outcome;
      };

function faultIn(body: string, expected: RegExp | undefined): Error | undefined {
  const xml = body.replace(/<\?.*?\?>|<!--.*?-->/gs, "").trim();
  const [, tag = "", root = "", empty] = /^<((?:\w+:)?(\w+))[^>]*?(\/?)>/.exec(xml) ?? [];
  const field = (name: string): string | undefined => new RegExp(`<${name}>([^<]+)<`).exec(xml)?.[1];
  if (root === "Error")
    return Object.assign(new Error(field("Message") ?? "the server reported an error"), {
      name: field("Code") ?? "Error",
    });
  if (!expected) return undefined;
  if (!expected.test(root) || !(empty || xml.endsWith(`</${tag}>`)))
    return new Error("the server answered with the status 200, but not with a whole result");
  if (field("IsTruncated") === "true" && !field("NextContinuationToken"))
    return new Error("the server listed only some objects, and does not know ListObjectsV2, which gives the rest");
  return undefined;
}
