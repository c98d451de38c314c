/** Threads that Millrace starts for itself. One serves job after job, so none is a job's leftover. */
export const OWN_THREADS = new WeakSet<object>();
