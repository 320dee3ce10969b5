import { runWorker } from "./runtime/worker-process";

runWorker();
