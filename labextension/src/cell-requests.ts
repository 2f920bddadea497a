/** Does what a running cell asks of the page: reads, adds, changes and removes cells, and puts its questions. */

import { Cell, ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { outputs } from './cells';
import { KernelConnection } from './kernel-connection';
import { cellForKernel, dataForKernel, outputsForKernel } from './page-reading';
import { CellRequest } from './protocol';
import { showCorrection, showQuestion } from './questions';

/** The outputs come from code that the user allowed, so they are trusted as those of any run are. */
function setOutputs(cell: ICellModel, outputs: IOutput[]): void {
  if (isCodeCellModel(cell)) {
    cell.clearExecution();
    cell.trusted = true;
    outputs.forEach(output => cell.outputs.add(output));
  }
}

/** One step of the cell's own undo. */
function setSource(cell: ICellModel, source: string): void {
  const { undoManager } = cell.sharedModel as { undoManager?: { stopCapturing(): void } };
  undoManager?.stopCapturing();
  cell.sharedModel.setSource(source);
  undoManager?.stopCapturing();
}

class CellRequests {
  private readonly questions = new Map<string, Widget>();

  constructor(
    private readonly panel: NotebookPanel,
    private readonly connection: KernelConnection,
  ) {}

  /** Undefined is no reply. */
  handle(request: CellRequest): unknown {
    const { widgets } = this.panel.content;
    switch (request.kind) {
      case 'cells':
        return {
          name: this.panel.context.localPath.split('/').pop(),
          cells: widgets.map(cell => cellForKernel(cell.model)),
        };
      case 'outputs':
        return outputsForKernel(request.cells.flatMap(id => this.find(id)?.model ?? []));
      case 'data':
        return this.with(request.of, cell => dataForKernel(cell.model, request.output));
      case 'add':
        return this.add(request);
      case 'edit':
        return this.with(request.of, ({ model }) => {
          const unchanged = model.sharedModel.getSource() === request.before;
          if (unchanged) {
            setSource(model, request.source);
            setOutputs(model, request.outputs);
          }
          return unchanged;
        });
      case 'remove':
        return this.remove(request.cells);
      case 'correction':
        return this.with(request.of, cell => {
          const hasFailed =
            isCodeCellModel(cell.model) && outputs(cell.model).some(({ type }) => type === 'error');
          if (hasFailed) {
            showCorrection(this.panel, cell, request.source, () => setSource(cell.model, request.source));
          }
          return hasFailed;
        });
      case 'question':
        return this.ask(request);
    }
  }

  close(question: string | null): void {
    for (const [id, widget] of this.questions) {
      if (question === null || id === question) {
        widget.dispose();
        this.questions.delete(id);
      }
    }
  }

  private find(id: string): Cell | undefined {
    return this.panel.content.widgets.find(cell => cell.model.id === id);
  }

  private with(id: string, action: (cell: Cell) => unknown): unknown {
    const cell = this.find(id);
    return cell ? action(cell) : false;
  }

  /** Gives its place. The cell that the user is working in stays the active one. */
  private add({ cell, added, outputs, below }: CellRequest & { kind: 'add' }): number {
    const { content, context } = this.panel;
    const above = [...below, cell].map(id => this.find(id)).find(Boolean)!;
    const index = content.widgets.indexOf(above) + 1;
    const active = content.activeCell;
    const { undoManager } = context.model.sharedModel as { undoManager?: { stopCapturing(): void } };
    undoManager?.stopCapturing();
    context.model.sharedModel.insertCell(index, added);
    undoManager?.stopCapturing();
    setOutputs(content.widgets[index]!.model, outputs);
    content.activeCellIndex = active ? content.widgets.indexOf(active) : index;
    return index;
  }

  private remove(cells: [string, string][]): boolean {
    const { sharedModel } = this.panel.context.model;
    sharedModel.transact(() => {
      for (const [id, source] of cells) {
        const index = sharedModel.cells.findIndex(cell => cell.getId() === id && cell.getSource() === source);
        if (index >= 0) {
          sharedModel.deleteCell(index);
        }
      }
    });
    return true;
  }

  /** The first reply only says that the question is shown. */
  private ask(request: CellRequest & { kind: 'question' }): unknown {
    if (this.questions.get(request.id)?.isDisposed === false) {
      return undefined;
    }
    const cell = (request.edit && this.find(request.edit[0])) ?? this.find(request.cell)!;
    const answer = (text: string) => this.connection.reply(request.id, { answer: text });
    this.questions.set(request.id, showQuestion(this.panel, cell, request, answer));
    return { running: this.connection.isRunning(request.cell) };
  }
}

const served = new WeakMap<KernelConnection, NotebookPanel[]>();

/** Of two views of one notebook, the first that is still open does it. */
export function serveCellRequests(panel: NotebookPanel): void {
  const connection = KernelConnection.of(panel);
  const panels = [...(served.get(connection) ?? []), panel];
  served.set(connection, panels);
  const requests = new CellRequests(panel, connection);
  connection.requested.connect((_, request) => {
    const value = panels.find(other => !other.isDisposed) === panel ? requests.handle(request) : undefined;
    if (value !== undefined) {
      connection.reply(request.id, value);
    }
  }, panel);
  connection.answered.connect((_, id) => requests.close(id), panel);
}
