/** Puts the parts together. */

import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { CodeCellModel } from '@jupyterlab/cells';
import {
  EditorExtensionRegistry,
  IEditorExtensionRegistry,
  IEditorLanguageRegistry,
} from '@jupyterlab/codemirror';
import { INotebookTracker } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { IStatusBar } from '@jupyterlab/statusbar';

import { addAgentFiles } from './agent-files';
import { addAnswerToolbars } from './answer-toolbar';
import { serveCellRequests } from './cell-requests';
import { ACTIONS, addCommands, PREFIX } from './commands';
import { hideProseTokens, passEnterOn, promptEditing } from './editor';
import { addJobCount, watchJobs } from './jobs';
import { KernelConnection } from './kernel-connection';
import { createPanel } from './panel';
import { Settings } from './settings';

const ID = `${PREFIX}plugin`;

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  extensions: IEditorExtensionRegistry,
  languages: IEditorLanguageRegistry,
  registry: ISettingRegistry | null,
  palette: ICommandPalette | null,
  statusBar: IStatusBar | null,
  restorer: ILayoutRestorer | null,
): void {
  const settings = new Settings();
  void registry?.load(ID).then(stored => settings.follow(stored));

  notebooks.widgetAdded.connect((_, panel) => {
    addAnswerToolbars(panel, app, settings);
    watchJobs(panel, app, settings);
    serveCellRequests(panel);
  });
  addCommands(app, notebooks);

  const panel = createPanel(notebooks, addAgentFiles(app, notebooks));
  app.shell.add(panel, 'right', { rank: 500 });
  restorer?.add(panel, panel.id);
  app.commands.addCommand(`${PREFIX}show-panel`, {
    label: 'Show Gemini Conversation Panel',
    execute: () => app.shell.activateById(panel.id),
    describedBy: { args: { type: 'object', properties: {} } },
  });
  for (const name of [...Object.keys(ACTIONS), 'show-panel']) {
    palette?.addItem({ command: PREFIX + name, category: 'Gemini' });
  }
  if (statusBar) {
    addJobCount(statusBar, app, notebooks);
  }

  const complete = async () => {
    const connection = notebooks.currentWidget && KernelConnection.of(notebooks.currentWidget);
    if (settings.completeReferences && connection?.python) {
      await connection.loadIfDeclared();
      await app.commands.execute('completer:invoke-notebook');
    }
  };
  notebooks.activeCellChanged.connect(
    (_, cell) => void cell?.ready.then(() => cell.editor && hideProseTokens(cell.editor)),
  );
  window.addEventListener('keydown', passEnterOn, true);
  extensions.addExtension({
    name: `${PREFIX}prompts`,
    factory: ({ model }) =>
      model instanceof CodeCellModel
        ? EditorExtensionRegistry.createImmutableExtension(promptEditing(languages, () => void complete()))
        : null,
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: 'Conversations with Gemini that follow the cells.',
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry, IEditorLanguageRegistry],
  optional: [ISettingRegistry, ICommandPalette, IStatusBar, ILayoutRestorer],
  activate,
};

export default plugin;
