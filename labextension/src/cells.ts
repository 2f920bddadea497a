/** Reads a notebook's cells, and edits the outputs that are ours. */

import { ICellModel, ICodeCellModel, isCodeCellModel } from '@jupyterlab/cells';
import { INotebookModel } from '@jupyterlab/notebook';
import { IOutputModel } from '@jupyterlab/rendermime';

import { OutputMetadata, CellSummary, NAME, Output, RowsMetadata } from './protocol';

export const LOAD = `%load_ext ${NAME}`;
export const PROMPT_CELL = /^(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(?:gemini|agent)(?=\s|$)/;
export const PROMPT_LINE = /^(?:[^\n=%#]+=)?[ \t]*%%?(?:gemini|agent)(?=\s)/m;

const WIDGET = 'application/vnd.jupyter.widget-view+json';
const MAGIC = /^(?:[^\n=%#]+=)?[ \t]*%%?(?:gemini|agent|chain|jobs)\b/m;
const ASKS = /^(?:[^\n=%#]+=)?[ \t]*%%?(?:gemini|agent|chain)\b.*/gm;
const CALLS = /\b(?:ask|ask_async|map_rows)\s*\(/;
const LOADS = /^[ \t]*%(?:re)?load_ext[ \t]+jupyter_interactions\b/m;

/** What is read from a cell's source and outputs. */
export interface CellContents {
  summary: CellSummary;
  /** Whether it uses one of our magics. */
  magic: boolean;
  loads: boolean;
  mentions: boolean;
  answered: boolean;
  /** Its runs over rows. */
  rows: RowsMetadata[];
  /** The jobs whose cards have no record yet. */
  cards: string[];
}

const known = new WeakMap<ICellModel, CellContents | null>();

/** Cached, since Run All asks about every cell for every cell. */
export function readCell(cell: ICodeCellModel): CellContents {
  if (!known.has(cell)) {
    const forget = () => known.set(cell, null);
    cell.sharedModel.changed.connect(forget);
    cell.outputs.changed.connect(forget);
    cell.outputs.stateChanged.connect(forget);
  }
  const found = known.get(cell) ?? parse(cell);
  known.set(cell, found);
  return found;
}

function parse(cell: ICodeCellModel): CellContents {
  const source = cell.sharedModel.getSource();
  const ours = outputs(cell).map(ourMetadata);
  const magic = MAGIC.test(source);
  return {
    summary: [cell.id, promptingPart(source), ours.flatMap(item => item.turn ?? [])],
    magic,
    loads: LOADS.test(source),
    mentions: magic || source.includes(NAME),
    answered: ours.some(item => item.skip),
    rows: ours.flatMap(item => item.rows ?? []),
    cards: ours.flatMap(item => (item.job && !item.skip ? item.job : [])),
  };
}

/** All that the kernel needs to tell what a cell asks for, without running it. */
function promptingPart(source: string): string {
  return CALLS.test(source) ? source : (source.match(ASKS) ?? []).join('\n');
}

export function codeCells(notebook: INotebookModel): ICodeCellModel[] {
  return [...notebook.cells].filter(isCodeCellModel);
}

export function outputs(cell: ICodeCellModel): IOutputModel[] {
  return Array.from({ length: cell.outputs.length }, (_, index) => cell.outputs.get(index));
}

/** A saved notebook may hold anything under our key. */
export function ourMetadata(output: { metadata: Record<string, unknown> }): OutputMetadata {
  const { turn, job, skip, widget, rows } = (output.metadata[NAME] ?? {}) as Record<string, unknown>;
  const { count, retry, cost } = (rows ?? {}) as Record<string, unknown>;
  return {
    rows:
      typeof count === 'number' && typeof retry === 'number' && typeof cost === 'string'
        ? { count, retry, cost }
        : undefined,
    turn: typeof turn === 'string' ? turn : undefined,
    job: typeof job === 'string' ? job : undefined,
    widget: widget === true,
    skip: Array.isArray(skip) ? [Number(skip[0]) || 0, Number(skip[1]) || 0] : undefined,
  };
}

/** The answer as the model wrote it, without its steps and footer. */
export function answerText(cell: ICodeCellModel): string {
  const parts = outputs(cell).map(output => {
    const { skip } = ourMetadata(output);
    const text = output.data['text/plain'];
    const lines = typeof text === 'string' ? text.split('\n') : [];
    return skip ? lines.slice(skip[0], lines.length - skip[1]).join('\n') : '';
  });
  return parts
    .map(part => part.replace(/^\n+/, '').trimEnd())
    .filter(Boolean)
    .join('\n\n');
}

/** Puts other outputs in place of the answer's, and keeps what the cell's own code printed. */
export function replaceAnswer(cell: ICodeCellModel, answer: Output[]): void {
  const before = outputs(cell);
  const first = before.findIndex(output => ourMetadata(output).skip);
  const kept = before
    .filter(output => !ourMetadata(output).skip && !ourMetadata(output).widget)
    .map(output => output.toJSON());
  kept.splice(Math.max(0, first), 0, ...answer.map(output => ({ output_type: 'display_data', ...output })));
  cell.outputs.fromJSON(kept);
}

export function finishCard(cell: ICodeCellModel, job: string, record: Output): void {
  outputs(cell).forEach((output, index) => {
    if (ourMetadata(output).job === job && !ourMetadata(output).skip) {
      cell.outputs.set(index, { output_type: 'display_data', data: record.data, metadata: record.metadata });
    }
  });
}

/** The ids of the widgets of ours that these cells show. A card that version 0.1.0 saved has only its job. */
export function ownWidgets(cells: ICodeCellModel[]): string[] {
  return cells.flatMap(cell => outputs(cell).flatMap(output => ownWidget(output) ?? []));
}

function ownWidget(output: IOutputModel): string | undefined {
  const { widget, job } = ourMetadata(output);
  const view = output.data[WIDGET] as { model_id?: string } | undefined;
  return widget || job ? view?.model_id : undefined;
}

/** Shows the plain text of widgets that no kernel has any more, in place of an error or a dead button. */
export function dropWidgets(cells: ICodeCellModel[], ids: string[]): void {
  for (const cell of cells) {
    outputs(cell).forEach((output, index) => {
      if (ids.includes(ownWidget(output) ?? '')) {
        const text = output.data['text/plain'];
        const data = { 'text/plain': typeof text === 'string' ? text : '' };
        cell.outputs.set(index, {
          output_type: 'display_data',
          data,
          metadata: output.toJSON().metadata ?? {},
        });
      }
    });
  }
}
