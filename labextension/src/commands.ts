/** Every action, as a command on the active cell. The buttons, the palette and the keyboard all use these. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Clipboard, Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { IOutputModel } from '@jupyterlab/rendermime';
import { MenuSvg } from '@jupyterlab/ui-components';

import { answerText, readCell, LOAD, outputs } from './cells';
import { KernelConnection } from './kernel-connection';
import { ownErrorHeading } from './protocol';

export const PREFIX = 'jupyter-interactions:';

/** What an action is applied to: a notebook, and its active cell if that is a code cell. */
export interface ActionTarget {
  panel: NotebookPanel;
  connection: KernelConnection;
  cell: CodeCell | null;
}

interface Action {
  label: string;
  enabled: (target: ActionTarget) => boolean;
  run: (target: ActionTarget, app: JupyterFrontEnd) => unknown;
}

export const UNTRUSTED = 'This cell comes from a notebook that is not trusted. Read it, and run it yourself.';

export function codeBlocks(cell: CodeCell): string[] {
  const blocks = cell.outputArea.node.querySelectorAll('.jp-RenderedMarkdown pre > code');
  return [...blocks].map(block => (block.textContent ?? '').replace(/\n$/, ''));
}

/** The cell's answers, and the place among them of the one that it shows. */
export function versions({ connection, cell }: ActionTarget): { all: string[]; index: number } {
  const all = (cell && connection.state.versions[cell.model.id]) ?? [];
  return { all, index: cell ? all.indexOf(readCell(cell.model).summary[2][0] ?? '') : -1 };
}

export async function reveal(panel: NotebookPanel, cell: string | null): Promise<void> {
  const index = panel.content.widgets.findIndex(widget => widget.model.id === cell);
  if (index >= 0) {
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    await panel.content.scrollToItem(index, 'center');
  }
}

function insertBelow({ content }: NotebookPanel, source: string): void {
  NotebookActions.insertBelow(content);
  NotebookActions.changeCellType(content, 'code');
  content.activeCell?.model.sharedModel.setSource(source);
}

/** Loads the magics, and makes sure that the notebook will load them wherever it is run next. */
async function prepare({ panel, connection }: ActionTarget): Promise<boolean> {
  await panel.sessionContext.ready;
  if (!(await connection.load())) {
    Notification.error(
      'This kernel cannot load jupyter_interactions. Install the package in its environment.',
      {
        autoClose: 8000,
      },
    );
    return false;
  }
  if (!connection.cells.some(cell => readCell(cell).loads)) {
    panel.context.model.sharedModel.insertCell(0, {
      cell_type: 'code',
      source: LOAD,
      metadata: { trusted: true },
    });
  }
  return true;
}

function step(label: string, by: number): Action {
  const neighbour = (target: ActionTarget) => {
    const { all, index } = versions(target);
    return index < 0 ? undefined : all[index + by];
  };
  return {
    label,
    enabled: target => neighbour(target) !== undefined,
    run: target => target.connection.choose(target.cell!.model.id, neighbour(target)!),
  };
}

/** Whether it is an error that the cell's code could mend. Ours state their own remedy, and an interrupt has none. */
function isFaultInCode(output: IOutputModel): boolean {
  if (output.type !== 'error') {
    return false;
  }
  const { ename, traceback } = output.toJSON() as { ename: string; traceback: string[] };
  const ours = traceback[0]?.startsWith(ownErrorHeading(ename));
  return !ours && ename !== 'KeyboardInterrupt';
}

const regenerating = new WeakSet<object>();

const answered = ({ cell }: ActionTarget) => !!cell && readCell(cell.model).answered;

const canRun = (target: ActionTarget) =>
  answered(target) && target.connection.python && target.cell!.model.trusted;

/** The rows of a cell that have no answer yet. */
export const rowsToRetry = (cell: CodeCell) =>
  readCell(cell.model).rows.reduce((sum, run) => sum + run.retry, 0);

async function mayAskAllRows(cell: CodeCell): Promise<boolean> {
  const runs = readCell(cell.model).rows;
  if (!runs.length) {
    return true;
  }
  const costs = runs.map(
    ({ count, cost }) => `Asking ${count.toLocaleString('en')} rows again costs ${cost}.`,
  );
  const { button } = await showDialog({
    title: 'Ask every row again?',
    body: costs.join(' '),
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Ask again' })],
    defaultButton: 0,
  });
  return button.accept;
}

export const ACTIONS = {
  'insert-prompt': {
    label: 'Insert Gemini Prompt Cell Below',
    enabled: ({ connection }) => connection.python,
    run: async target => {
      const { content } = target.panel;
      insertBelow(target.panel, '%%gemini\n');
      const cell = content.activeCell;
      await cell?.ready;
      await new Promise(requestAnimationFrame); // the palette gives the focus back to the notebook as it closes
      content.mode = 'edit';
      cell?.editor?.focus();
      cell?.editor?.setCursorPosition({ line: 1, column: 0 });
      await prepare(target);
    },
  },
  regenerate: {
    label: 'Regenerate Answer',
    enabled: canRun,
    run: async ({ panel, connection, cell }) => {
      const model = cell!.model;
      if (regenerating.has(model)) {
        return; // the second click of a double click
      }
      const shown = readCell(model).summary[2];
      regenerating.add(model);
      try {
        if (!(await mayAskAllRows(cell!))) {
          return;
        }
        connection.fresh.add(model.id);
        const succeeded = await NotebookActions.runCells(panel.content, [cell!], panel.sessionContext);
        if (!succeeded && shown.length === 1) {
          connection.choose(model.id, shown[0]!);
        }
      } finally {
        connection.fresh.delete(model.id);
        regenerating.delete(model);
      }
    },
  },
  retry: {
    label: 'Retry Rows That Have No Answer',
    enabled: target => canRun(target) && rowsToRetry(target.cell!) > 0,
    run: ({ panel, cell }) => NotebookActions.runCells(panel.content, [cell!], panel.sessionContext),
  },
  copy: {
    label: 'Copy Answer as Markdown',
    enabled: answered,
    run: ({ cell }) => Clipboard.copyToSystem(answerText(cell!.model)),
  },
  'insert-code': {
    label: 'Insert Code from Answer as a Cell Below',
    enabled: target =>
      answered(target) &&
      outputs(target.cell!.model).some(({ data }) =>
        /^[\s>]*(```|~~~)/m.test(data['text/markdown'] as string),
      ),
    run: ({ panel, cell }, app) => {
      const blocks = codeBlocks(cell!);
      if (blocks.length <= 1) {
        return blocks.forEach(code => insertBelow(panel, code));
      }
      const menu = new MenuSvg({ commands: app.commands });
      blocks.forEach((_, index) => menu.addItem({ command: `${PREFIX}insert-block`, args: { index } }));
      menu.aboutToClose.connect(() => setTimeout(() => menu.dispose()));
      const { left, bottom } = (document.activeElement ?? cell!.node).getBoundingClientRect();
      menu.open(left, bottom);
    },
  },
  wire: {
    label: 'Show Requests and Replies',
    enabled: ({ connection, cell }) =>
      connection.ready && !!cell && readCell(cell.model).summary[2].length > readCell(cell.model).rows.length,
    run: ({ connection, cell }) => connection.askForWire(readCell(cell!.model).summary[2]),
  },
  previous: step('Show Previous Answer', -1),
  next: step('Show Next Answer', 1),
  'run-stale': {
    label: 'Run Stale Answers Again',
    enabled: ({ connection }) => connection.state.stale.length > 0,
    run: async ({ panel, connection }) => {
      const stale = panel.content.widgets.filter(cell => connection.state.stale.includes(cell.model.id));
      const untrusted = stale.find(cell => !cell.model.trusted);
      const allowed = untrusted ? stale.slice(0, stale.indexOf(untrusted)) : stale;
      const ran =
        !allowed.length || (await NotebookActions.runCells(panel.content, allowed, panel.sessionContext));
      if (untrusted && ran) {
        Notification.warning(UNTRUSTED, { autoClose: 8000 });
        await reveal(panel, untrusted.model.id);
      }
    },
  },
  fix: {
    label: 'Explain and Fix Error',
    enabled: ({ connection, cell }) =>
      !!cell && connection.holdsError(cell.model.id) && outputs(cell.model).some(isFaultInCode),
    run: async target => {
      const { panel, cell } = target;
      if (await prepare(target)) {
        await reveal(panel, cell!.model.id);
        insertBelow(panel, '%gemini --fix');
        await NotebookActions.run(panel.content, panel.sessionContext);
      }
    },
  },
} satisfies Record<string, Action>;

export type ActionName = keyof typeof ACTIONS;

export function addCommands(app: JupyterFrontEnd, notebooks: INotebookTracker): void {
  const activeTarget = (): ActionTarget | null => {
    const panel = notebooks.currentWidget;
    const cell = panel?.content.activeCell;
    return (
      panel && { panel, connection: KernelConnection.of(panel), cell: cell instanceof CodeCell ? cell : null }
    );
  };
  for (const [name, action] of Object.entries<Action>(ACTIONS)) {
    const ready = () => [activeTarget()].find(target => target && action.enabled(target));
    app.commands.addCommand(PREFIX + name, {
      label: action.label,
      isEnabled: () => !!ready(),
      execute: async () => {
        const target = ready();
        await (target && action.run(target, app));
      },
      describedBy: { args: { type: 'object', properties: {} } },
    });
  }
  const block = (index: unknown) => {
    const cell = activeTarget()?.cell;
    return (cell && codeBlocks(cell)[Number(index)]) ?? '';
  };
  app.commands.addCommand(`${PREFIX}insert-block`, {
    label: ({ index }) => `${Number(index) + 1}: ${block(index).trim().split('\n', 1)[0]?.slice(0, 60)}`,
    execute: ({ index }) => block(index) && insertBelow(activeTarget()!.panel, block(index)),
    describedBy: { args: { type: 'object', properties: { index: { type: 'number' } } } },
  });
}
