/** Requests to the kernel, recovery of lost messages, and detection of a restart. */
import { signal } from "@preact/signals";
import type { Model, RequestArgs } from "./host";
import type { Status } from "./protocol";
import { deserialize } from "./serialization";

const POLL_INTERVAL_MS = 1000;
export const DISCONNECTED_MESSAGE =
  "The kernel that made this explorer has restarted or stopped. Run its cell again, after the cells that it depends on.";

interface Reply {
  request: string;
  value?: unknown;
  error?: string;
}

export class Connection {
  readonly isConnected = signal(true);
  // Replies are broadcast to every widget view in every tab, so ids need a unique prefix.
  private readonly idPrefix = Math.random().toString(36).slice(2);
  private requestCount = 0;
  private readonly pendingRequests = new Map<string, (reply: Reply, buffers: DataView[]) => void>();
  private readonly cleanups: (() => void)[] = [];
  /** Every state message up to this number has arrived. */
  private sequence: number;
  /** Whether to skip the next poll, since a message was sent or received after the last. */
  private isActive = true;
  private isPolling = false;

  constructor(private readonly model: Model) {
    this.sequence = this.readSequence()[1];
    this.addListener("msg:custom", (reply: Reply, buffers: DataView[]) =>
      this.pendingRequests.get(reply.request)?.(reply, buffers),
    );
    this.addListener("change:_sequence", () => {
      const [previous, latest] = this.readSequence();
      if (previous <= this.sequence) [this.sequence, this.isActive] = [latest, true];
    });
    const timer = setInterval(() => this.pollIfSilent(), POLL_INTERVAL_MS);
    this.cleanups.push(() => clearInterval(timer));
  }

  /** Disconnect when the kernel of the widget in `element` restarts, stops or is replaced. */
  watchKernel(element: HTMLElement): void {
    // ipywidgets sets this class after a restart, and on a widget that was saved with the notebook.
    const checkClass = () =>
      element.classList.contains("jupyter-widgets-disconnected") && this.disconnect();
    const observer = new MutationObserver(checkClass);
    observer.observe(element, { attributeFilter: ["class"] });
    checkClass();
    const kernelChanged = this.model.widget_manager?.context?.sessionContext?.kernelChanged;
    kernelChanged?.connect(this.disconnect);
    this.cleanups.push(() => {
      observer.disconnect();
      kernelChanged?.disconnect(this.disconnect);
    });
  }

  addListener(event: string, callback: (...args: never[]) => void): void {
    this.model.on(event, callback);
    this.cleanups.push(() => this.model.off(event, callback));
  }

  sendRequest<T>(name: string, args: RequestArgs, buffers?: ArrayBuffer[]): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const id = `${this.idPrefix}-${this.requestCount++}`;
      const pending = [...this.pendingRequests.keys()];
      this.pendingRequests.set(id, (reply, replyBuffers) => {
        this.pendingRequests.delete(id);
        if (reply.error === undefined) resolve(deserialize(reply.value, replyBuffers));
        else reject(new Error(reply.error));
      });
      if (!this.isConnected.peek()) return this.disconnect();
      try {
        this.model.send({ request: id, name, args, pending }, undefined, buffers);
      } catch {
        this.disconnect();
      }
    });
  }

  dispose(): void {
    for (const cleanup of this.cleanups) cleanup();
  }

  private readonly disconnect = (): void => {
    this.isConnected.value = false;
    for (const [request, onReply] of this.pendingRequests)
      onReply({ request, error: DISCONNECTED_MESSAGE }, []);
  };

  private readSequence(): [previous: number, latest: number] {
    return this.model.get("_sequence") as [number, number];
  }

  /** Colab drops messages from the kernel's background threads, but delivers replies to a poll. */
  private async pollIfSilent(): Promise<void> {
    const isWaiting =
      this.pendingRequests.size > 0 ||
      this.sequence < this.readSequence()[1] ||
      (this.model.get("_status") as Status).phase === "running";
    const isSilent = !this.isActive;
    this.isActive = !isWaiting;
    if (!isWaiting || !isSilent || this.isPolling || !this.isConnected.peek()) return;
    this.isPolling = true;
    try {
      const answered = await this.sendRequest<string[]>("poll", { sequence: this.sequence });
      const lost = answered.filter((id) => this.pendingRequests.has(id));
      if (lost.length > 0) await this.sendRequest("resend_replies", { request_ids: lost });
    } catch {
      // `isConnected` reports it.
    }
    this.isPolling = false;
  }
}
