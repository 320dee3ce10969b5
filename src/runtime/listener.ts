import { once } from "node:events";
import net from "node:net";
import { setImmediate as yieldToEventLoop, setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { buildLocalUrl } from "../config/listen-address";
import { isLeaseVacant, PID_NAMESPACE } from "../db/lease-repository";
import type { LeaseState } from "../db/lease-state";
import type { Store } from "../db/store";
import { findLeaseHolder } from "../db/worker-repository";
import { SECOND_MS } from "../lib/clock";
import { getErrorMessage, PurserError } from "../lib/errors";
import type { Health } from "../lib/health";
import type { Logger } from "../lib/logger";
import { TypedEvent } from "../lib/typed-event";
import type { LeaseManager } from "./lease-manager";
import type { WorkerRegistry } from "./worker-registry";

export interface Address {
  host: string;
  port: number;
}

export interface ListenerDependencies {
  settings: Address;
  store: Store;
  lease: LeaseState;
  leaseManager: LeaseManager;
  workerRegistry: WorkerRegistry;
  log: Logger;
  health: Health;
}

interface Binding {
  /** As configured, so `port` can be 0. */
  address: Address;
  url: string;
  servers: net.Server[];
}

const LOOPBACK_HOST = "127.0.0.1";
const HOSTS_THAT_INCLUDE_LOOPBACK = [LOOPBACK_HOST, "0.0.0.0", "::"];
const BACKLOG = 4096;
// Connections are refused between a predecessor's close and this bind, so the first retries have no delay.
const FAST_RETRY_PERIOD_MS = SECOND_MS;
const RETRY_DELAY_MS = 20;
const START_TIMEOUT_MS = 2 * SECOND_MS;
const MAX_BACKLOG_TURNS = 100;

const isSameAddress = (a: Address, b: Address): boolean => a.host === b.host && a.port === b.port;

const createListenError = ({ host, port }: Address, error: unknown): PurserError =>
  new PurserError(
    "bad_setting",
    `Cannot listen on ${host} port ${port} (${getErrorMessage(error)}). Set PURSER_HOST or PURSER_PORT.`,
  );

/** Owns the listening sockets. They are separate from the HTTP server, so that closing one closes no connection. */
export class Listener {
  readonly onConnection = new TypedEvent<[socket: net.Socket]>();
  /** Emitted before it binds a port that it has waited for. */
  readonly onPortTakeover = new TypedEvent();

  private readonly runSerially = pLimit(1);
  private binding?: Binding;
  private acceptedCount = 0;
  private isClosed = false;
  /** Whether another worker of this host serves on the address, such as the predecessor in a reload. */
  private isWaitingForPort = false;

  constructor(private readonly dependencies: ListenerDependencies) {}

  get url(): string | undefined {
    return this.binding?.url;
  }

  /** Rejects if this process should serve and cannot listen, unless another worker has its port. */
  start(): Promise<void> {
    return this.runSerially(() => this.reconcile(START_TIMEOUT_MS));
  }

  /** Follows the lease role and the settings. A stalled predecessor can keep the port, so this has no timeout. */
  update(): Promise<void> {
    return this.runSerially(() => this.reconcile(Infinity));
  }

  /** Takes over the port once the worker that has it stops or dies. */
  checkPortOwner(): void {
    if (!this.isWaitingForPort || this.isPortOwnerServing || this.isPortReserved) return;
    this.isWaitingForPort = false;
    this.onPortTakeover.emit();
    void this.update();
  }

  /** Listens on `address` instead. If that fails, rejects with `bad_setting` and keeps the current address. */
  moveTo(address: Address): Promise<void> {
    return this.runSerially(async () => {
      const previous = this.binding;
      if (!previous || isSameAddress(previous.address, address)) return;
      // A wildcard host conflicts with every other host on the same port.
      if (previous.address.port === address.port) await this.unbind();
      try {
        await this.bind(address);
      } catch (error) {
        await this.reconcile(START_TIMEOUT_MS);
        throw createListenError(address, error);
      }
      await this.closeServers(previous.servers);
      await this.publishUrl();
    });
  }

  /** Stops accepting connections. Open ones are unaffected. */
  close(): Promise<void> {
    this.isClosed = true;
    return this.runSerially(() => this.unbind());
  }

  /** A standby listens only if its address is not the holder's. */
  private get shouldListen(): boolean {
    const { lease, leaseManager, settings } = this.dependencies;
    if (this.isClosed) return false;
    return lease.role !== "standby" || leaseManager.read().url !== buildLocalUrl(settings.host, settings.port);
  }

  private get isPortOwnerServing(): boolean {
    const { store, workerRegistry, settings } = this.dependencies;
    if (!store.isShared) return false;
    return workerRegistry.findPortOwner(buildLocalUrl(settings.host, settings.port))?.state === "listening";
  }

  /** Whether a holder that started on this host at the same time as this follower is about to bind the same address. */
  private get isPortReserved(): boolean {
    const { store, lease, leaseManager, settings } = this.dependencies;
    if (!store.isShared || lease.role === "holder" || settings.port === 0) return false;
    const row = leaseManager.read();
    const hasSameAddress =
      row.pidNamespace === PID_NAMESPACE && row.url === buildLocalUrl(settings.host, settings.port);
    return hasSameAddress && !isLeaseVacant(row) && !findLeaseHolder(store)?.url;
  }

  private async reconcile(timeoutMs: number): Promise<void> {
    const { lease, settings, workerRegistry, health, log } = this.dependencies;
    if (this.binding && !(this.shouldListen && isSameAddress(this.binding.address, settings))) await this.unbind();
    const startedAt = performance.now();
    while (this.shouldListen && !this.binding) {
      this.isWaitingForPort = this.isPortReserved;
      if (this.isWaitingForPort) break;
      try {
        await this.bind(settings);
      } catch (error) {
        this.isWaitingForPort = this.isPortOwnerServing;
        if (lease.role === "standby" || this.isWaitingForPort) break;
        const elapsedMs = performance.now() - startedAt;
        if (elapsedMs >= timeoutMs) throw createListenError(settings, error);
        await workerRegistry.publishState("binding", null);
        const isSlow = elapsedMs >= FAST_RETRY_PERIOD_MS;
        if (
          isSlow &&
          timeoutMs === Infinity &&
          health.reportFailure("port", `Cannot listen: ${getErrorMessage(error)}`)
        )
          log.warn({ err: error }, "Waiting for the port");
        await (isSlow ? delay(RETRY_DELAY_MS) : yieldToEventLoop());
      }
    }
    health.reportRecovery("port");
    await this.publishUrl();
  }

  private async publishUrl(): Promise<void> {
    const { lease, leaseManager, workerRegistry } = this.dependencies;
    const { url } = this;
    await Promise.all([
      workerRegistry.publishState(url ? "listening" : "idle", url ?? null),
      url && lease.role === "holder" && leaseManager.publishUrl(url),
    ]);
  }

  private async bind({ host, port }: Address): Promise<void> {
    const { log } = this.dependencies;
    const servers = [await this.listen({ host, port })];
    const bound = servers[0]!.address() as net.AddressInfo;
    if (!HOSTS_THAT_INCLUDE_LOOPBACK.includes(bound.address)) {
      await this.listen({ host: LOOPBACK_HOST, port: bound.port }).then(
        // It is closed first, so that it is free when a successor gets the main address.
        (server) => servers.unshift(server),
        (error: unknown) => log.warn({ err: error }, `Cannot also listen on ${LOOPBACK_HOST} port ${bound.port}`),
      );
    }
    this.binding = { address: { host, port }, url: buildLocalUrl(host, bound.port), servers };
    log.info(`Listening on ${this.binding.url}`);
  }

  private async listen(address: Address): Promise<net.Server> {
    // These are the socket options of `http.Server`.
    const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
      this.acceptedCount += 1;
      this.onConnection.emit(socket);
    });
    await once(server.listen({ ...address, backlog: BACKLOG }), "listening");
    return server;
  }

  private async unbind(): Promise<void> {
    const servers = this.binding?.servers ?? [];
    this.binding = undefined;
    await this.closeServers(servers);
  }

  private async closeServers(servers: net.Server[]): Promise<void> {
    // Closing resets the connections in the kernel's backlog, and libuv accepts only one in each event loop turn.
    for (let turn = 0, previousCount = -1; turn < MAX_BACKLOG_TURNS && previousCount !== this.acceptedCount; turn++) {
      if (turn > 0) previousCount = this.acceptedCount;
      await yieldToEventLoop();
    }
    for (const server of servers) server.close();
  }
}
