/** Resolves after the worker's lease poll has ended, with the takeover that it may have started. */
async function waitForLeasePoll({ worker: { store, lease } }) {
  await store.synchronize();
  await store.writeWithoutLease((transaction) => lease.checkEpoch(transaction));
}

/** Resolves with the process that has the lease, once it admits calls. While none has it, a random one's timers run. */
export async function electHolder(simulation) {
  const processes = [...simulation.processes];
  for (;;) {
    // The second pass shows a takeover to the worker that lost the lease.
    for (const process of [...processes, ...processes]) await waitForLeasePoll(process);
    const holder = processes.find(({ worker }) => worker.lease.role === "holder");
    if (holder) return await waitUntilAdmitting(simulation, holder), holder;
    await takeOverLease(simulation, simulation.random.pick(processes));
  }
}

/** The other workers' timers do not run, so they are as if suspended. */
export function takeOverLease(simulation, process) {
  return simulation.runTimersUntil(() => process.worker.lease.role === "holder", process, 1000);
}

/** A worker delays admissions until the holder's leader tasks have started. The call is refused, and changes nothing. */
export function waitUntilAdmitting(simulation, process) {
  return simulation.awaitWithTimers(
    process.worker.admissionController.reserve({
      kind: "proxied",
      links: [{ door: "none", modelId: "m" }],
      profile: { storedReferences: [] },
      isTentative: true,
    }),
    process.worker.lease.role === "holder" ? process : simulation.holder,
  );
}
