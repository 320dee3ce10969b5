import { ADMISSION_COMMIT_QUERY, LOCK_QUERY } from "../../support/database-relay";

/** The points of a transaction at which a fault can start. */
const TRIGGERS = {
  "at any time": undefined,
  "with the write lock": { query: LOCK_QUERY, phase: "response" },
  "before COMMIT": { query: ADMISSION_COMMIT_QUERY, phase: "request" },
  "before the acknowledgement of COMMIT": { query: ADMISSION_COMMIT_QUERY, phase: "response" },
};

/** `start` takes effect synchronously, so that it precedes the bytes that triggered it. */
const FAILURES = {
  SIGKILL: {
    start: ({ worker }) => void worker.process.kill(),
    end: ({ worker }) => worker.process.ended.then(worker.startProcess),
  },
  SIGSTOP: {
    start: ({ worker }) => worker.process.child.kill("SIGSTOP"),
    end: ({ worker }) => worker.process.child.kill("SIGCONT"),
  },
  "cut connection": {
    start: ({ worker }) => worker.relay.setMode("refusing"),
    end: ({ worker }) => worker.relay.setMode("forwarding"),
  },
  "black hole": {
    start: ({ worker }) => worker.relay.setMode("dropping"),
    end({ worker, random }) {
      if (random.chooseOneIn(2)) worker.relay.cutConnections();
      worker.relay.setMode("forwarding");
    },
  },
  "database crash": {
    affectsAllWorkers: true,
    start: ({ server }) => void server.crash(),
    end: ({ server }) => server.crash().then(server.start),
  },
};

/** Every failure at every trigger. The first five include each failure once. */
export const FAULTS = [
  ["cut connection", "before the acknowledgement of COMMIT"],
  ["SIGSTOP", "with the write lock"],
  ["SIGKILL", "at any time"],
  ["black hole", "before COMMIT"],
  ["database crash", "at any time"],
]
  .concat(Object.keys(TRIGGERS).flatMap((trigger) => Object.keys(FAILURES).map((failure) => [failure, trigger])))
  .filter((pair, index, pairs) => pairs.findIndex((other) => other.join() === pair.join()) === index)
  .map(([failure, trigger]) => ({ name: `${failure} ${trigger}`, trigger: TRIGGERS[trigger], ...FAILURES[failure] }));
