import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { hasEnded, type JobStatus } from "../src/protocol/job.ts";
import { type ApiError, randomId, request, toApiError } from "./api.ts";
import { moment } from "./format.ts";
import { Failure } from "./parts.tsx";
import { repeated } from "./savepoints.tsx";

const RETRY_MS = 500;
const PATIENCE_MS = 60_000;

/** Posts until the answer is `done`. These routes are safe to repeat, so it also waits out a change of leader. */
async function repeat<T>(path: string, body: object, signal: AbortSignal, done: (answer: T) => boolean): Promise<T> {
  for (let answered = Date.now(); ; await new Promise((resolve) => setTimeout(resolve, RETRY_MS))) {
    signal.throwIfAborted();
    try {
      const { value } = await request<T>("POST", path, body);
      if (done(value)) return value;
      answered = Date.now();
    } catch (error) {
      if (!toApiError(error).passing || Date.now() - answered > PATIENCE_MS) throw error;
    }
  }
}

interface Action {
  title: string;
  confirm: string;
  destructive?: boolean;
  fields(job: JobStatus): VNode;
  /** Resolves to what the user is told. */
  perform(path: string, form: FormData, signal: AbortSignal): Promise<string>;
}

const ACTIONS: Record<string, Action> = {
  Savepoint: {
    title: "Take a savepoint",
    confirm: "Take savepoint",
    fields: () => (
      <>
        <label>
          Directory, as the cluster sees it
          <input name="directory" required placeholder="/shared/savepoints or s3://bucket/savepoints" />
        </label>
        <label class="check">
          <input name="stop" type="checkbox" /> Stop the job there
        </label>
        <p>
          Unless it stops there, the job goes on writing, and a job that starts from this savepoint writes those records
          again.
        </p>
      </>
    ),
    async perform(path, form, signal) {
      const body = { triggerId: randomId(), directory: `${form.get("directory")}`.trim(), stop: form.has("stop") };
      const saved = await repeat<{ path?: string }>(
        `${path}/savepoints?wait=1000`,
        body,
        signal,
        (answer) => answer.path !== undefined,
      );
      return `Saved to ${saved.path}`;
    },
  },
  Rescale: {
    title: "Rescale this job",
    confirm: "Rescale job",
    fields: (job) => (
      <>
        <p>It takes a checkpoint, and starts again from there.</p>
        <label>
          Parallelism
          <input name="parallelism" type="number" min={1} required placeholder={`Now ${job.parallelism}`} />
        </label>
      </>
    ),
    async perform(path, form, signal) {
      const parallelism = Number(form.get("parallelism"));
      await repeat<JobStatus>(
        `${path}/rescale`,
        { parallelism },
        signal,
        (job) => job.state === "RUNNING" && job.parallelism === parallelism,
      );
      return `Rescaled to a parallelism of ${parallelism}`;
    },
  },
  Cancel: {
    title: "Cancel this job?",
    confirm: "Cancel job",
    destructive: true,
    fields(job) {
      const saved = job.savepoints?.at(-1);
      return (
        <>
          <p>
            It ends at once, and discards output that no checkpoint covers yet. This page then shows the{" "}
            <code>--from</code> that resumes it at its last checkpoint, if it has one.
          </p>
          <p class={saved ? "notice warn" : undefined}>
            {saved
              ? `A job that starts from the savepoint of ${moment(saved.time)} instead writes again ${repeated(job, saved)}.`
              : "A job that starts from an earlier savepoint instead writes again all that this job has written since."}
          </p>
        </>
      );
    },
    async perform(path, _form, signal) {
      const { state } = await repeat<JobStatus>(`${path}/cancel?wait=1000`, {}, signal, (job) => hasEnded(job.state));
      return state === "CANCELED" ? "The job was canceled" : `The job ended as ${state} first`;
    },
  },
};

function Dialog(props: { action: Action; job: JobStatus; onClose(outcome: string): void }): VNode {
  const { action, job, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [closed] = useState(() => new AbortController());
  const [progress, setProgress] = useState<{ busy?: boolean; error?: ApiError }>({});
  useLayoutEffect(() => {
    dialog.current?.showModal();
    return () => closed.abort();
  }, []);
  const submit = (form: HTMLFormElement): void => {
    setProgress({ busy: true });
    action.perform(`api/jobs/${job.jobId}`, new FormData(form), closed.signal).then(
      (outcome) => dialog.current?.close(outcome),
      (error) => setProgress({ error: toApiError(error) }),
    );
  };
  return (
    <dialog ref={dialog} aria-label={action.title} onClose={(event) => onClose(event.currentTarget.returnValue)}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <h2>{action.title}</h2>
        <p class="muted">{job.name}</p>
        {action.fields(job)}
        {progress.error && <Failure error={progress.error} />}
        {progress.busy && <p role="status">Working… Closing this does not undo the request.</p>}
        <div class="buttons">
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
          <button type="submit" class={action.destructive ? "danger" : "primary"} disabled={progress.busy}>
            {action.confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Actions({ job, onDone }: { job: JobStatus; onDone(outcome: string): void }): VNode {
  const [open, setOpen] = useState<Action>();
  return (
    <div class="buttons">
      {!hasEnded(job.state) &&
        Object.entries(ACTIONS).map(([name, action]) => (
          <button
            key={name}
            type="button"
            disabled={!action.destructive && job.state !== "RUNNING"}
            onClick={() => setOpen(action)}
          >
            {name}…
          </button>
        ))}
      {open && (
        <Dialog
          action={open}
          job={job}
          onClose={(outcome) => {
            setOpen(undefined);
            onDone(outcome);
          }}
        />
      )}
    </div>
  );
}
