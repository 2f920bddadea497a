/** The toolbar under an answer or an error: its stale mark and its actions. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Cell, CodeCell } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Button, ReactWidget } from '@jupyterlab/ui-components';
import { Throttler } from '@lumino/polling';
import { PanelLayout } from '@lumino/widgets';
import React from 'react';

import { readCell } from './cells';
import { ActionName, ACTIONS, ActionTarget, PREFIX, rowsToRetry, UNTRUSTED, versions } from './commands';
import { KernelConnection } from './kernel-connection';
import { Settings } from './settings';

/** Draws its buttons only once they are wanted, so that a long notebook opens no slower. */
class AnswerToolbar extends ReactWidget {
  private woken = false;
  private copied = false;

  constructor(
    private readonly target: ActionTarget & { cell: CodeCell },
    private readonly app: JupyterFrontEnd,
    private readonly settings: Settings,
  ) {
    super();
    this.addClass('ji-toolbar');
    target.cell.node.addEventListener('pointerenter', () => this.refresh(true), { once: true });
  }

  refresh(wake = false): void {
    const { panel, cell } = this.target;
    this.woken ||= wake || this.stale || this.fixable || panel.content.activeCell === cell;
    this.setHidden(!readCell(cell.model).answered && !this.fixable);
    this.update();
  }

  override update(): void {
    if (this.woken) {
      super.update();
    }
  }

  protected override onAfterAttach(): void {
    this.update();
  }

  private get stale(): boolean {
    return this.settings.markStale && this.target.connection.state.stale.includes(this.target.cell.model.id);
  }

  private get fixable(): boolean {
    return this.settings.offerFix && ACTIONS.fix.enabled(this.target);
  }

  protected render(): React.JSX.Element {
    const { cell } = this.target;
    const { all, index } = versions(this.target);
    const retry = rowsToRetry(cell);
    return (
      <div role="toolbar" aria-label="Actions on this output">
        {this.fixable && <span>{this.button('fix', 'Explain and fix')}</span>}
        {this.stale && (
          <span className="ji-stale">
            <span>Stale: a turn above has changed.</span>
            {this.button('run-stale', 'Run stale answers')}
          </span>
        )}
        {retry > 0 && (
          <span>
            {this.button('retry', `Retry ${retry.toLocaleString('en')} ${retry === 1 ? 'row' : 'rows'}`)}
          </span>
        )}
        {index >= 0 && (
          <span>
            {this.button('previous', '‹', ACTIONS.previous.label)}
            <span aria-live="polite">{`${index + 1} of ${all.length}`}</span>
            {this.button('next', '›', ACTIONS.next.label)}
          </span>
        )}
        {readCell(cell.model).answered && (
          <span className="ji-actions">
            {this.button(
              'regenerate',
              readCell(cell.model).rows.length ? 'Ask all rows again…' : 'Regenerate',
            )}
            {this.button('copy', this.copied ? 'Copied' : 'Copy')}
            {ACTIONS['insert-code'].enabled(this.target) && this.button('insert-code', 'Insert code')}
            {ACTIONS.wire.enabled(this.target) && this.button('wire', 'Requests')}
          </span>
        )}
      </div>
    );
  }

  private button(name: ActionName, text: string, label?: string): React.JSX.Element {
    const distrusted = ['regenerate', 'retry'].includes(name) && !this.target.cell.model.trusted;
    return (
      <Button
        minimal
        small
        aria-label={label}
        title={distrusted ? UNTRUSTED : ACTIONS[name].label}
        aria-disabled={!ACTIONS[name].enabled(this.target)}
        onClick={() => this.press(name)}
        data-lm-suppress-shortcuts="true"
      >
        {text}
      </Button>
    );
  }

  private press(name: ActionName): void {
    const { content } = this.target.panel;
    content.deselectAll();
    content.activeCellIndex = content.widgets.indexOf(this.target.cell);
    void this.app.commands.execute(PREFIX + name);
    if (name === 'copy') {
      const say = (copied: boolean) => {
        this.copied = copied;
        this.update();
      };
      say(true);
      setTimeout(say, 1500, false);
    }
  }
}

export function addAnswerToolbars(panel: NotebookPanel, app: JupyterFrontEnd, settings: Settings): void {
  const connection = KernelConnection.of(panel);
  const toolbars = new WeakMap<Cell, AnswerToolbar>();
  const awaited = new WeakSet<Cell>();

  const draw = (cell: CodeCell) => {
    if (cell.isPlaceholder()) {
      if (!awaited.has(cell)) {
        awaited.add(cell);
        void cell.ready.then(() => cell.isDisposed || draw(cell));
      }
      return;
    }
    if (!toolbars.has(cell) && (readCell(cell.model).answered || connection.holdsError(cell.model.id))) {
      const toolbar = new AnswerToolbar({ panel, connection, cell }, app, settings);
      (cell.layout as PanelLayout).addWidget(toolbar);
      toolbars.set(cell, toolbar);
    }
    toolbars.get(cell)?.refresh();
  };
  const redraw = new Throttler(
    () => panel.content.widgets.forEach(cell => cell instanceof CodeCell && draw(cell)),
    {
      limit: 100,
      edge: 'trailing',
    },
  );
  const soon = () => void redraw.invoke().catch(() => null);

  connection.changed.connect(soon, panel);
  settings.changed.connect(soon, panel);
  panel.context.model.contentChanged.connect(soon, panel);
  panel.content.activeCellChanged.connect((_, cell) => cell instanceof CodeCell && draw(cell));
  panel.disposed.connect(() => redraw.dispose());
  void panel.context.ready.then(soon);
}
