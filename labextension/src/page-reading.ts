/** The notebook as the kernel reads it. Outputs can be very large, so their content goes only as it is asked for. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutputModel } from '@jupyterlab/rendermime';

import { outputs } from './cells';
import { NAME, ORIGIN } from './protocol';

/** More than the kernel keeps of either end, so that the page and the saved file read the same. */
const TEXT_AT_EACH_END = 8001;
const OUTPUTS_AT_EACH_END = 5;
/** Jupyter's server closes a connection that sends 10 MB at once. */
const LARGEST_REPLY = 5_000_000;
const TEXTS = ['text/plain', 'text/markdown', 'text/html'];

const outputsOf = (cell: ICellModel) => (isCodeCellModel(cell) ? outputs(cell) : []);

function ends(text: unknown): string {
  const whole = Array.isArray(text) ? text.join('') : typeof text === 'string' ? text : '';
  return whole.length > 2 * TEXT_AT_EACH_END
    ? whole.slice(0, TEXT_AT_EACH_END) + whole.slice(-TEXT_AT_EACH_END)
    : whole;
}

/** An output's kind and our metadata, with its data left empty. */
function skeleton(output: IOutputModel): object {
  return {
    output_type: output.type,
    metadata: { [NAME]: { ...(output.metadata[NAME] as object), answers: undefined } },
    data: Object.fromEntries(Object.keys(output.data).map(kind => [kind, ''])),
  };
}

function withText(output: IOutputModel): object {
  if (output.type === 'stream' || output.type === 'error') {
    const { text, traceback, ename, evalue } = output.toJSON() as Record<string, unknown>;
    const lines = Array.isArray(traceback) && traceback.length ? [ends(traceback.join('\n'))] : [];
    return { output_type: output.type, text: ends(text), traceback: lines, ename, evalue: ends(evalue) };
  }
  const data = Object.entries(output.data).map(([kind, part]) => [
    kind,
    TEXTS.includes(kind) ? ends(part) : '',
  ]);
  return { ...skeleton(output), data: Object.fromEntries(data) as object };
}

export function cellForKernel(cell: ICellModel): object {
  const all = outputsOf(cell);
  const telling = all.filter((output, index) => index < OUTPUTS_AT_EACH_END || NAME in output.metadata);
  return {
    id: cell.id,
    cell_type: cell.type,
    source: cell.sharedModel.getSource(),
    metadata: { [ORIGIN]: cell.sharedModel.getMetadata(ORIGIN) ?? null },
    outputs: telling.map(skeleton),
  };
}

/** By cell, for as many of them as fit. The first always goes. */
export function outputsForKernel(cells: ICellModel[]): Record<string, object[]> {
  const reply: Record<string, object[]> = {};
  let size = 0;
  for (const cell of cells) {
    const all = outputsOf(cell);
    const isAtAnEnd = (index: number) =>
      index < OUTPUTS_AT_EACH_END || index >= all.length - OUTPUTS_AT_EACH_END;
    reply[cell.id] = all.map((output, index) => (isAtAnEnd(index) ? withText(output) : {}));
    size += JSON.stringify(reply[cell.id]).length;
    if (size > LARGEST_REPLY / 4) {
      break;
    }
  }
  return reply;
}

export function dataForKernel(cell: ICellModel, index: number): object {
  const data = outputsOf(cell)[index]?.data ?? {};
  return JSON.stringify(data).length < LARGEST_REPLY ? data : {};
}
