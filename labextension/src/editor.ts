/** Writing prompts: a prompt cell is edited as Markdown, with its references marked. */

import { syntaxTree } from '@codemirror/language';
import { Compartment, EditorState, Extension, Prec, Range } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView, ViewPlugin, ViewUpdate } from '@codemirror/view';
import type { CodeEditor } from '@jupyterlab/codeeditor';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';

import { PROMPT_CELL, PROMPT_LINE } from './cells';

const REFERENCE =
  /(?<![\w.+@/=-])@(?:"[^"\n]+"|[\w~./]*\w(?:[\w./-]*\w)?(?:\[[^\]\s]+\])*)|(?<![\\{}^_]|\\[A-Za-z]+)\{[\p{L}_][^{}\n"]{0,80}\}/gu;
const magicMark = Decoration.mark({ class: 'ji-magic' });
const proseMark = Decoration.mark({ class: 'ji-prose' });
const referenceMark = Decoration.mark({ class: 'ji-reference' });

const head = (state: EditorState) => PROMPT_CELL.exec(state.sliceDoc(0, 2000));

function inCode(state: EditorState, position: number): boolean {
  const cursor = syntaxTree(state).resolve(position, 1).cursor();
  do {
    if (/Code$|Math/.test(cursor.name)) {
      return true;
    }
  } while (cursor.parent());
  return false;
}

function marks({ state, visibleRanges }: EditorView): DecorationSet {
  const line = state.doc.lineAt(head(state)?.[0].length ?? 0);
  const found: Range<Decoration>[] = line.length ? [magicMark.range(line.from, line.to)] : [];
  for (const { from, to } of visibleRanges) {
    for (const match of state.sliceDoc(from, to).matchAll(REFERENCE)) {
      if (!inCode(state, from + match.index)) {
        found.push(referenceMark.range(from + match.index, from + match.index + match[0].length));
      }
    }
  }
  return Decoration.set(found, true);
}

/** In a cell of Python, each line that is a prompt. */
function lineMarks({ state, visibleRanges }: EditorView): DecorationSet {
  const found: Range<Decoration>[] = [];
  for (const { from, to } of visibleRanges) {
    for (let number = state.doc.lineAt(from).number; number <= state.doc.lineAt(to).number; number++) {
      const line = state.doc.line(number);
      const magic = PROMPT_LINE.exec(line.text);
      if (magic && syntaxTree(state).resolve(line.from, 0).name !== 'String') {
        const prose = line.from + magic[0].length;
        found.push(
          magicMark.range(line.from + magic[0].indexOf('%'), prose),
          proseMark.range(prose, line.to),
        );
        for (const { index, 0: text } of state.sliceDoc(prose, line.to).matchAll(REFERENCE)) {
          found.push(referenceMark.range(prose + index, prose + index + text.length));
        }
      }
    }
  }
  return Decoration.set(found, true);
}

const marking = (find: (view: EditorView) => DecorationSet) =>
  ViewPlugin.define(
    view => ({
      found: find(view),
      update(update: ViewUpdate) {
        if (
          update.docChanged ||
          update.viewportChanged ||
          syntaxTree(update.startState) !== syntaxTree(update.state)
        ) {
          this.found = find(update.view);
        }
      },
    }),
    { decorations: plugin => plugin.found },
  );
const references = marking(marks);
const promptLines = marking(lineMarks);

function startsReference({ state, transactions }: ViewUpdate): boolean {
  const position = state.selection.main.head;
  const line = state.doc.lineAt(position);
  return (
    transactions.some(transaction => transaction.isUserEvent('input.type')) &&
    /(?<![\w.])@$/.test(state.sliceDoc(line.from, position)) &&
    (head(state) ? !inCode(state, position - 1) : PROMPT_LINE.test(line.text))
  );
}

export function promptEditing(languages: IEditorLanguageRegistry, complete: () => void): Extension {
  const mode = new Compartment();
  const follow = ViewPlugin.define(view => {
    let prompt = false;
    const check = async () => {
      if (prompt !== !!head(view.state)) {
        prompt = !prompt;
        const markdown = (await languages.getLanguage('text/x-ipythongfm'))?.support ?? [];
        view.dispatch({
          effects: mode.reconfigure(
            prompt ? [Prec.highest(markdown), EditorView.lineWrapping, references] : promptLines,
          ),
        });
      }
    };
    void check();
    return {
      update(update: ViewUpdate) {
        if (update.docChanged) {
          void check();
          if (startsReference(update)) {
            setTimeout(complete);
          }
        }
      },
    };
  });
  return [mode.of(promptLines), follow];
}

/** An Enter after a name that is already whole starts a new line. The completer would take it, and add nothing. */
export function passEnterOn(event: KeyboardEvent): void {
  const editor = event.key === 'Enter' && (event.target as Element).closest<HTMLElement>('.cm-editor');
  const view = editor && EditorView.findFromDOM(editor);
  const offered = document.querySelector(
    '.jp-Completer:not(.lm-mod-hidden) .jp-Completer-item.jp-mod-active',
  );
  const name = offered?.getAttribute('data-value');
  if (view && name?.startsWith('@')) {
    const { head } = view.state.selection.main;
    if (view.state.sliceDoc(Math.max(0, head - name.length), head) === name) {
      event.target!.dispatchEvent(
        new KeyboardEvent('keydown', { key: 'Escape', keyCode: 27, cancelable: true }),
      );
    }
  }
}

const quietened = new WeakSet<CodeEditor.IEditor>();

/** JupyterLab also completes from a cell's own tokens. In prose those are noise, and they misplace the kernel's. */
export function hideProseTokens(editor: CodeEditor.IEditor): void {
  if (!quietened.has(editor)) {
    quietened.add(editor);
    const tokens = editor.getTokens.bind(editor);
    editor.getTokens = () => (PROMPT_CELL.test(editor.model.sharedModel.getSource()) ? [] : tokens());
  }
}
