/** One notebook's connection to its kernel. It says nothing of ours until the notebook or the kernel does. */

import { Notification } from '@jupyterlab/apputils';
import { ICodeCellModel } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { JSONValue, UUID } from '@lumino/coreutils';
import { Debouncer } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import {
  ourMetadata,
  codeCells,
  readCell,
  dropWidgets,
  finishCard,
  ownWidgets,
  replaceAnswer,
} from './cells';
import {
  AgentFile,
  CellRequest,
  CONTROL,
  EMPTY,
  JobRow,
  Message,
  NAME,
  NotebookCells,
  Output,
  Request,
  State,
  VERSION,
} from './protocol';
import { showWire } from './wire';

const LOAD = `get_ipython().extension_manager.load_extension("${NAME}")`;
const PREVIEW =
  `__import__("importlib.util").util.find_spec("${NAME}") and ` +
  `__import__("${NAME}.magics").magics.start_preview(get_ipython())`;
const connections = new WeakMap<NotebookPanel['context'], KernelConnection>();

export class KernelConnection {
  state: State = EMPTY;
  /** The version of the protocol that the kernel speaks, once it has spoken. */
  speaks: number | null = null;
  /** Whether the kernel has loaded the magics. */
  loaded = false;
  python = false;
  readonly changed = new Signal<this, void>(this);
  readonly jobEnded = new Signal<this, JobRow>(this);
  readonly requested = new Signal<this, CellRequest>(this);
  /** The id of a question that is no longer open; null for all, when the kernel has gone. */
  readonly answered = new Signal<this, string | null>(this);
  /** Cells whose next run asks again, as `--fresh` does. */
  readonly fresh = new Set<string>();

  private loading: Promise<boolean> | null = null;
  private readonly wrapped = new WeakSet<Kernel.IKernelConnection>();
  private failed = new Set<string>();
  /** The cells that this page has sent to the kernel, and that have not ended. */
  private readonly running = new Set<string>();
  private readonly files = new Map<string, (file: AgentFile) => void>();
  private readonly resync = new Debouncer(() => this.sync(), 150);
  private previewed = false;
  /** Every page of the notebook hears the reply, and only the one that asked shows it. */
  private wantsWire = false;
  private readonly whenIdle = new Debouncer(() => this.preview(), 400);

  /** Two views of one notebook share a connection. */
  static of(panel: NotebookPanel): KernelConnection {
    const connection = connections.get(panel.context) ?? new KernelConnection(panel.context);
    connections.set(panel.context, connection);
    return connection;
  }

  private constructor(private readonly context: NotebookPanel['context']) {
    const session = context.sessionContext;
    const resync = () => void this.resync.invoke().catch(() => null);
    session.kernelChanged.connect(() => this.attach());
    session.statusChanged.connect((_, status) => {
      if (status === 'restarting' || status === 'autorestarting' || status === 'dead') {
        dropWidgets(this.cells, ownWidgets(this.cells));
        this.reset();
        this.previewed = false;
      } else if (status === 'idle') {
        this.previewSoon();
      }
    });
    session.connectionStatusChanged.connect((_, status) => status === 'connected' && resync());
    session.iopubMessage.connect((_, message) => this.hear(message));
    context.model.cells.changed.connect(resync);
    context.pathChanged.connect(resync);
    context.disposed.connect(() => {
      this.resync.dispose();
      this.whenIdle.dispose();
    });
    this.attach();
  }

  get ready(): boolean {
    return this.speaks === VERSION;
  }

  get cells(): ICodeCellModel[] {
    return codeCells(this.context.model);
  }

  /** Whether the kernel holds this cell's error. Until the magics load, it holds only the last. */
  holdsError(cell: string): boolean {
    return this.python && this.failed.has(cell);
  }

  /** False after a reload, when the page no longer gets the cell's outputs. */
  isRunning(cell: string): boolean {
    return this.running.has(cell);
  }

  reply(id: string, value: unknown): void {
    this.send({ kind: 'reply', version: VERSION, id, value: value as JSONValue }, true);
  }

  /** Reads an agent's or a skill's file through the kernel, after saving `text` in it if that is given. */
  file(path: string, text?: string): Promise<AgentFile> {
    const id = UUID.uuid4();
    return new Promise<AgentFile>(resolve => {
      this.files.set(id, resolve);
      setTimeout(resolve, 10000, {
        error: "The notebook's kernel does not reply. Run one of its cells, and try again.",
      });
      this.send({ kind: 'file', version: VERSION, id, path, ...(text === undefined ? {} : { text }) }, true);
    }).finally(() => this.files.delete(id));
  }

  /** Loads the magics in the kernel if need be. False if they are not installed there. */
  load(): Promise<boolean> {
    const kernel = this.kernel;
    if (this.loaded || !kernel || !this.python) {
      return Promise.resolve(this.loaded);
    }
    const request = { code: LOAD, silent: true, store_history: false };
    this.loading ??= kernel
      .requestExecute(request, true, { [NAME]: this.notebookCells() })
      .done.then(reply => reply.content.status === 'ok')
      .catch(() => false)
      .finally(() => (this.loading = null));
    return this.loading;
  }

  /** Loads them without being asked only where the notebook itself does. */
  async loadIfDeclared(): Promise<void> {
    if (!this.loaded && this.cells.some(cell => readCell(cell).loads)) {
      await this.load();
    }
  }

  choose(cell: string, turn: string): void {
    this.send({ kind: 'choose', version: VERSION, cell, turn });
  }

  askForWire(turns: string[]): void {
    this.wantsWire = true;
    this.send({ kind: 'wire', version: VERSION, turns });
  }

  cancel(job: string): void {
    this.send({ kind: 'cancel', version: VERSION, job }, true);
  }

  private get kernel(): Kernel.IKernelConnection | null {
    return this.context.sessionContext.session?.kernel ?? null;
  }

  private notebookCells(): NotebookCells {
    const notebook = this.context.localPath.split('/').pop() ?? '';
    return { version: VERSION, notebook, cells: this.cells.map(cell => readCell(cell).summary) };
  }

  private reset(): void {
    this.state = EMPTY;
    this.speaks = this.loading = null;
    this.loaded = false;
    this.failed.clear();
    this.answered.emit(null);
    this.changed.emit();
  }

  private attach(): void {
    const kernel = this.kernel;
    this.python = this.previewed = false;
    this.reset();
    if (kernel && !this.wrapped.has(kernel)) {
      // A restart can announce the same kernel again.
      this.wrapped.add(kernel);
      this.wrap(kernel);
    }
    if (kernel) {
      this.greet(kernel).catch(() => null); // the kernel may go before it replies
    }
  }

  /** After a reload of the page, the kernel may have the magics already. */
  private async greet(kernel: Kernel.IKernelConnection): Promise<void> {
    const { language_info } = await kernel.info;
    if (kernel !== this.kernel || language_info.name !== 'python') {
      return;
    }
    this.python = true;
    this.changed.emit();
    this.dropDeadWidgets(kernel).catch(() => null);
    const { content } = await kernel.requestCommInfo({ target_name: NAME });
    if (content.status === 'ok' && NAME in content.comms) {
      await this.context.ready;
      this.sync(true);
    }
    await this.context.ready;
    this.previewSoon();
  }

  private previewSoon(): void {
    if (!this.previewed) {
      this.whenIdle.invoke().catch(() => null);
    }
  }

  /** A notebook that shows answers or jobs gets its marks and reports from a new kernel before any cell has run. */
  private preview(): void {
    const kernel = this.kernel;
    if (this.python && this.context.isReady && kernel?.status === 'idle') {
      this.sendPreview(kernel);
    }
  }

  private sendPreview(kernel: Kernel.IKernelConnection): void {
    this.previewed = true;
    if (this.speaks === null && this.cells.map(readCell).some(cell => cell.answered || cell.cards.length)) {
      const request = { code: PREVIEW, silent: true, store_history: false };
      kernel.requestExecute(request, true, { [NAME]: this.notebookCells() }).done.catch(() => null);
    }
  }

  private async dropDeadWidgets(kernel: Kernel.IKernelConnection): Promise<void> {
    await this.context.ready;
    const shown = ownWidgets(this.cells);
    if (shown.length) {
      const { content } = await kernel.requestCommInfo({ target_name: 'jupyter.widget' });
      if (content.status === 'ok') {
        dropWidgets(
          this.cells,
          shown.filter(id => !(id in content.comms)),
        );
      }
    }
  }

  /** JupyterLab has no hook on execute requests. In the request itself, the notebook's cells cannot race with it. */
  private wrap(kernel: Kernel.IKernelConnection): void {
    const execute = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      const cells = this.cells;
      const cell = cells.find(item => item.id === metadata?.cellId);
      if (!cell) {
        return execute(content, disposeOnDone, metadata);
      }
      if (readCell(cell).magic && !readCell(cell).loads) {
        void this.loadIfDeclared();
      } else if (!this.previewed && this.python && !readCell(cell).mentions) {
        this.sendPreview(kernel); // so that the saved answers are taken in before an autosave drops them
      }
      const wanted = this.ready || (this.maybePython && cells.some(item => readCell(item).mentions));
      const notebookCells = { ...this.notebookCells(), fresh: this.fresh.delete(cell.id) };
      const future = execute(
        content,
        disposeOnDone,
        wanted ? { ...metadata, [NAME]: notebookCells } : metadata,
      );
      this.failed.delete(cell.id);
      this.running.add(cell.id);
      const end = () => this.running.delete(cell.id);
      future.done.then(end, end);
      future.done.then(
        reply => reply.content.status === 'error' && this.noteFailure(cell.id),
        () => null,
      );
      return future;
    };
  }

  /** A cell can be run before a starting kernel has said what it is. */
  private get maybePython(): boolean {
    return this.python || this.context.model.defaultKernelLanguage === 'python';
  }

  private noteFailure(cell: string): void {
    this.failed = new Set([...(this.loaded ? this.failed : []), cell]);
    this.changed.emit();
  }

  private sync(unheard = false): void {
    if (this.ready || unheard) {
      this.send({
        kind: 'sync',
        ...this.notebookCells(),
        cards: this.cells.flatMap(cell => readCell(cell).cards),
      });
    }
  }

  private send(request: Request, urgent = false): void {
    const kernel = this.kernel;
    if (!kernel || kernel.status === 'dead') {
      return;
    }
    const message = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<'shell'>>({
      msgType: 'comm_msg',
      channel: 'shell',
      session: kernel.clientId,
      username: kernel.username,
      content: { comm_id: NAME, data: request },
    });
    if (urgent) {
      const control = { ...message, channel: 'control', header: { ...message.header, msg_type: CONTROL } };
      kernel.sendControlMessage(control as unknown as KernelMessage.IControlMessage).done.catch(() => null);
    } else {
      kernel.sendShellMessage(message).done.catch(() => null);
    }
  }

  private hear(message: KernelMessage.IMessage): void {
    if (KernelMessage.isCommMsgMsg(message) && message.content.comm_id === NAME) {
      this.receive(message.content.data as unknown as Message);
    } else if (KernelMessage.isCommCloseMsg(message) && message.content.comm_id === NAME) {
      const failed = this.loaded ? [] : [...this.failed]; // the magics take over the last error as they load
      this.reset();
      this.failed = new Set(failed);
    } else if (KernelMessage.isUpdateDisplayDataMsg(message)) {
      // After a reload, JupyterLab no longer knows which output an update is for.
      const { job, skip } = ourMetadata(message.content);
      if (job && skip) {
        this.finish(job, message.content as unknown as Output);
      }
    }
  }

  private receive(message: Message): void {
    const first = this.speaks === null;
    this.speaks = message.version;
    this.loaded = message.loaded ?? true;
    if (this.ready) {
      this.act(message);
    }
    if (first) {
      this.sync();
    }
    this.changed.emit();
  }

  private act(message: Message): void {
    if (message.kind === 'state') {
      const running = new Set(this.state.jobs.filter(job => job.status === 'running').map(job => job.id));
      this.state = { ...this.state, ...message.changes };
      for (const job of this.state.jobs.filter(job => running.has(job.id) && job.status !== 'running')) {
        this.jobEnded.emit(job);
      }
    } else if (message.kind === 'record') {
      this.finish(message.job, message.output);
    } else if (message.kind === 'chosen') {
      this.cells
        .filter(cell => cell.id === message.cell)
        .forEach(cell => replaceAnswer(cell, message.outputs));
    } else if (message.kind === 'wire') {
      if (this.wantsWire) {
        showWire(message.text);
      }
      this.wantsWire = false;
    } else if (message.kind === 'problem') {
      Notification.error(message.text, { autoClose: 8000 });
    } else if (message.kind === 'answered') {
      this.answered.emit(message.id);
    } else if (message.kind === 'file') {
      this.files.get(message.id)?.(message.file);
    } else if (message.kind !== 'hello' && this.cells.some(cell => cell.id === message.cell)) {
      this.requested.emit(message);
    }
  }

  private finish(job: string, record: Output): void {
    this.cells
      .filter(cell => readCell(cell).cards.includes(job))
      .forEach(cell => finishCard(cell, job, record));
  }
}
