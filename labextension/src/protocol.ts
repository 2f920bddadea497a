/** All that passes between the page and the kernel. Its other half is `lab/protocol.py`, `live_page.py` and `views/messages.py`. */

import type { IOutput } from '@jupyterlab/nbformat';
import type { JSONValue } from '@lumino/coreutils';

export const VERSION = 2;

/** The comm's id and target, and our key in the metadata of requests and outputs. */
export const NAME = 'jupyter_interactions';

/** The type of a request on the control channel, which the kernel reads while a cell runs. */
export const CONTROL = 'jupyter_interactions_request';

/** Followed by a job's id, the class of the Cancel button on its card. */
export const CANCEL_CLASS = 'ji-cancel-job-';

/** How the traceback of each of our own errors begins, whatever its class: with its name, between these codes. */
export const ownErrorHeading = (name: string) => `\x1b[31m${name}\x1b[0m`;

export type Reply = 'yes' | 'no' | 'always';

/** What a running cell asks of the page. Each is replied to on the control channel, under its `id`. */
export type CellRequest = { id: string; cell: string } & (
  | { kind: 'cells' }
  | { kind: 'outputs'; cells: string[] }
  | { kind: 'data'; of: string; output: number }
  | { kind: 'add'; added: NewCell; outputs: IOutput[]; below: string[] }
  | { kind: 'edit'; of: string; before: string; source: string; outputs: IOutput[] }
  | { kind: 'remove'; cells: [id: string, source: string][] }
  | { kind: 'correction'; of: string; source: string }
  | Question
);

export type NewCell = { id: string; cell_type: string; source: string; metadata: Record<string, string> };

/** With no `replies` the answer is free text. `edit` is a cell's id and its new source. It is repeated until answered. */
export type Question = {
  kind: 'question';
  markdown: string;
  replies: Reply[];
  edit: [string, string] | null;
};

/** In a cell's metadata: which answer added it. */
export const ORIGIN = 'jupyter_interactions_origin';

export type AgentFile = { text: string; modified: string } | { error: string };

/** A code cell: its id, the part of its source that prompts, and the turns in its output. */
export type CellSummary = [id: string, source: string, shown: string[]];

/** Travels with each execute request, and on its own when cells move. */
export type NotebookCells = { version: number; notebook: string; cells: CellSummary[]; fresh?: boolean };

export type Request =
  | ({ kind: 'sync'; cards: string[] } & NotebookCells)
  | { kind: 'choose'; version: number; cell: string; turn: string }
  | { kind: 'wire'; version: number; turns: string[] }
  | { kind: 'cancel'; version: number; job: string }
  | { kind: 'reply'; version: number; id: string; value: JSONValue }
  | { kind: 'file'; version: number; id: string; path: string; text?: string };

/** Of a run over rows. `retry` counts those that running the cell again would ask; `cost` is that of asking all. */
export type RowsMetadata = { count: number; retry: number; cost: string };

/** The metadata of an answer's outputs. `skip` counts the lines of text before and after the answer. */
export type OutputMetadata = {
  rows?: RowsMetadata;
  turn?: string;
  job?: string;
  private?: boolean;
  widget?: boolean;
  skip?: [number, number];
};

export type Output = { data: Record<string, string>; metadata: { [NAME]?: OutputMetadata } };

export type TurnMark = 'head' | 'stale' | 'replaced' | 'private' | 'job' | 'alone';

export interface TurnRow {
  id: string;
  /** Null if the cell that made it had no id. */
  cell: string | null;
  chain: string;
  /** Whether its chain is the one in use. */
  current: boolean;
  depth: number;
  prompt: string;
  marks: TurnMark[];
  tokens: number;
  cost: string;
}

/** A job is `unfinished` if the journal holds it and this kernel does not follow it. */
export type JobStatus =
  'running' | 'unfinished' | 'completed' | 'incomplete' | 'failed' | 'interrupted' | 'cancelled' | 'detached';

export interface JobRow {
  id: string;
  status: JobStatus;
  /** Words for the reader. Code must not depend on them. */
  doing: string;
  needs_approval: boolean;
  prompt: string;
  /** Null if the cell that made it had no id. */
  cell: string | null;
  who: string;
  time: string;
  tokens: number;
}

export interface RosterEntry {
  name: string;
  origin: string;
  description: string;
  /** Its file, if it has one. */
  path?: string;
}

export interface State {
  turns: TurnRow[];
  /** Cells, in the notebook's order. */
  stale: string[];
  /** For a cell with several answers: all of them, oldest first. */
  versions: Record<string, string[]>;
  jobs: JobRow[];
  roster: { agents: RosterEntry[]; skills: RosterEntry[]; problems: { text: string; path: string | null }[] };
  spending: { spent: number; budget: number | null; lines: string[] };
}

/** `loaded` is false while the kernel only serves the page, and has not loaded the magics. */
export type Message = { version: number; loaded?: boolean } & (
  | { kind: 'hello' }
  | { kind: 'state'; changes: Partial<State> }
  | { kind: 'record'; job: string; output: Output }
  | { kind: 'chosen'; cell: string; outputs: Output[] }
  | { kind: 'wire'; text: string }
  | { kind: 'problem'; text: string }
  | { kind: 'answered'; id: string }
  | { kind: 'file'; id: string; file: AgentFile }
  | CellRequest
);

export const EMPTY: State = {
  turns: [],
  stale: [],
  versions: {},
  jobs: [],
  roster: { agents: [], skills: [], problems: [] },
  spending: { spent: 0, budget: null, lines: [] },
};
