# The `coding` preset. Everything goes on to the client's own permission system, except that it
# refuses to show or send credentials, and asks before what cannot be undone.
#
# `command:git push --force` is the subcommands in order, and then one flag from anywhere.
# `file:` is any file by its full name. A file is read if its content is shown or copied.
# The rules with `file:` are also the `files` preset, for MCP file servers and the like.

- id: ordinary-work
  effect: allow
  operation: coding.*

# Credentials

- id: credential-files
  effect: deny
  operation: coding.*
  action: read
  hint: This holds credentials. Leave it out, as with --exclude, or ask the user for what you need.
  resource: [
    file:**/.env, file:**/.env.*, file:**/*.env, file:**/.envrc, file:**/.dev.vars, file:**/.netrc,
    file:**/.pgpass, file:**/.my.cnf, file:**/.git-credentials, file:**/.pypirc, file:**/.htpasswd,
    file:**/.vault-token, file:**/.vault_pass*, file:**/.s3cfg, file:**/.boto, file:**/id_rsa*,
    file:**/id_dsa, file:**/id_ecdsa*, file:**/id_ed25519*, file:**/*.pem, file:**/*.key,
    file:**/*.p12, file:**/*.pfx, file:**/*.p8, file:**/*.ppk, file:**/*.jks, file:**/*.keystore,
    file:**/*.kdbx, file:**/*.tfstate, file:**/*.tfstate.backup, file:**/credentials.json,
    file:**/.credentials.json, file:**/client_secret*.json, file:**/service-account*.json,
    file:**/service_account*.json, file:**/serviceaccount*.json, file:**/secrets.json,
    file:**/secrets.y*ml, file:**/secrets.toml, file:**/secret*.tfvars, file:**/kubeconfig,
    file:**/wallet.dat, file:**/terraform.tfvars, file:**/*.auto.tfvars, file:**/credentials.y*ml,
    file:**/*-key.json, file:**/*_key.json, file:**/*adminsdk*.json, file:**/passwords.txt,
    file:**/passwords.csv, file:**/password.txt, file:**/token.txt, file:**/*secret*.txt,
    file:**/*api*key*.txt, file:**/*密码*.txt, file:**/*密钥*.txt, file:**/*私钥*, file:**/.secrets/**,
    file:**/secrets/*.y*ml, file:**/secrets/*.json, file:**/secrets/*.txt, file:**/.ssh/**,
    file:**/.gnupg/**, file:**/.aws, file:**/.aws/credentials, file:~/.aws/*/cache/**,
    file:~/.azure/**, file:~/.config/gcloud/**, file:~/.aliyun/**, file:~/.oci/**,
    file:~/.ossutilconfig, file:~/.kube, file:**/.kube/config, file:~/.docker/config.json,
    file:~/.npmrc, file:~/.yarnrc.yml, file:~/.m2/settings*.xml, file:~/.gradle/gradle.properties,
    file:~/.terraformrc, file:~/.config/gh/hosts.yml, file:~/.config/hub,
    file:~/.config/glab-cli/**, file:~/.config/rclone/**, file:~/.config/op/**,
    file:~/.config/sops/**, file:~/.config/doctl/**, file:~/.config/github-copilot/**,
    file:~/.databrickscfg, file:~/.*/credentials*, file:~/.config/**/credentials*,
    file:~/.*/auth.json, file:~/.local/share/*/auth.json, file:~/.config/*/auth.json,
    file:~/.config/**/*token*, file:~/.*token*, file:~/.config/stripe/**, file:~/.fly/config.yml,
    file:~/.config/configstore/firebase*, file:~/**/.wrangler/config/**, file:~/.config/netlify/**,
    file:~/.railway/config.json, file:~/.sentryclirc, file:~/.mylogin.cnf, file:~/.pg_service.conf,
    file:~/.dbt/profiles.yml, file:~/.bundle/config, file:~/.nuget/NuGet/NuGet.Config,
    file:~/.cos.conf, file:~/.tccli/**, file:~/.cache/huggingface/*token*,
    file:~/.huggingface/token, file:~/.kaggle/**, file:~/.gemini/oauth_creds.json,
    file:~/.claude.json, file:~/.password-store/**, file:~/.local/share/keyrings/**,
    file:**/Library/Keychains/**, file:~/.*_history, file:~/**/Login Data, file:~/**/Cookies,
    file:~/**/cookies.sqlite, file:~/**/logins.json, file:~/**/key4.db,
    file:~/.config/solana/id.json, file:~/.ethereum/keystore/**, file:/etc/shadow,
    file:/etc/gshadow, file:/etc/ssh/ssh_host_*, file:/etc/ssl/private/**, file:/proc/*/environ,
    file:/run/secrets/**, file:/var/run/secrets/**,
  ]
  except: [
    file:**/*.pub, file:**/.ssh/config, file:**/.ssh/known_hosts, file:**/.ssh/authorized_keys,
    file:**/.env*.example, file:**/.env*.sample, file:**/.env*.template, file:**/.env*.dist,
    file:**/.env.defaults, file:**/.env.schema, file:**/.env.test, file:**/.env.d.ts,
    file:**/example.env, file:**/sample.env, file:**/process.env, file:**/import.meta.env,
    file:**/*cert.pem, file:**/ca.pem, file:**/*chain.pem, file:**/*public*.pem,
    file:**/*bundle.pem, file:/etc/ssl/certs/**, path:**/testdata/**, path:**/fixtures/**,
    path:**/templates/*.y*ml,
  ]

- id: show-credentials
  effect: deny
  operation: coding.*
  hint: This would show or send a credential. Pass it to the program that needs it, unseen.
  resource: [
    activity:print-credentials, activity:send-credentials, command:gh auth token,
    command:gh auth status --show-token, command:gh auth status -t, command:git credential fill,
    command:git credential-* get, command:git-credential-* get, command:docker-credential-* get,
    command:npm token create, command:npm config get **_auth*, command:gcloud * print-*-token,
    command:gcloud secrets versions access, command:gcloud iam service-accounts keys create,
    command:az account get-access-token, command:az keyvault secret show,
    command:az keyvault secret download, command:az * keys list, command:az * credential show,
    command:aws configure get *secret*, command:aws configure get *token,
    command:aws configure export-credentials, command:aws sts get-session-token,
    command:aws sts assume-role, command:aws ecr get-login*,
    command:aws secretsmanager *get-secret-value, command:aws ssm * --with-decryption,
    command:aws iam create-access-key, command:kubectl config view --raw,
    command:kubectl config view --flatten, command:kubectl create token,
    "command:kubectl get secret** -o=yaml", "command:kubectl get secret** -o=json**",
    "command:kubectl get secret** -o=go-template**", "command:kubectl get secret** --output=json**",
    "command:kubectl get secret** --output=yaml", command:vault kv get, command:vault read,
    command:vault print token, command:heroku auth:token, command:heroku config:get,
    command:fly auth token, command:doppler secrets, command:op read, command:op document get,
    command:op item get, command:bw get, command:bw export, command:bw list items,
    command:pass show, command:gopass show, command:lpass show, command:secret-tool lookup,
    command:keyring get, command:security find-*-password, command:security dump-keychain,
    command:security export, command:gpg --export-secret-*, command:sops -d, command:sops --decrypt,
    command:sops decrypt, command:ansible-vault view, command:ansible-vault decrypt,
    command:rails credentials:show, command:pulumi * --show-secrets,
  ]
  except: [activity:keep-output-hidden, activity:dry-run]

- id: show-environment
  effect: ask
  operation: coding.*
  hint: This may show credentials among much else. Name only what you need.
  resource: [
    activity:print-environment, activity:read-home-folder, command:heroku config,
    command:terraform state pull, command:terraform output -json, command:vercel env pull,
    command:netlify env:list, command:railway variables,
    command:aws lambda get-function-configuration, activity:may-show-credentials,
  ]
  except: [activity:keep-output-hidden, activity:dry-run]

- id: upload
  effect: ask
  operation: coding.*
  hint: This sends local files away, or opens this machine to others.
  resource: [
    activity:upload, activity:open-remote-shell, command:gh gist create, command:ngrok http,
    command:ngrok tcp, command:cloudflared tunnel, command:tailscale funnel, command:ssh -R=**,
    command:localtunnel, command:lt --port, command:git push http**, command:git push git@**,
    "command:git push ssh:**", command:git remote set-url, command:gh repo create --public,
    command:ssh-copy-id, command:pastebinit, command:croc send, command:wormhole send,
    command:aws s3 cp ** s3://**, command:aws s3 sync ** s3://**, command:aws s3 mv,
    command:gsutil cp ** gs://**, command:gsutil rsync ** gs://**,
    command:gcloud storage cp ** gs://**, command:az storage blob upload*,
    command:ossutil cp ** oss://**, command:hf upload, command:huggingface-cli upload,
  ]
  except: activity:dry-run

# Git

- id: discard-changes
  effect: ask
  operation: coding.*
  hint: This discards work that may exist nowhere else.
  resource: [
    activity:discard-changes, command:git reset --hard, command:git reset --merge,
    command:git checkout -f, command:git checkout --force, command:git switch -f,
    command:git switch --force, command:git switch --discard-changes, command:git clean,
    command:git stash drop, command:git stash clear, command:git branch --force,
    activity:force-delete-branch, command:git rm -f,
    command:git rm --force, command:git worktree remove -f, command:git worktree remove --force,
    command:git submodule deinit -f, command:git submodule deinit --force,
    command:git checkout-index -f, command:git read-tree --reset, command:git reflog expire,
    command:git reflog delete, command:git gc --prune=now, command:git gc --prune=all,
    command:git prune, command:git update-ref -d, command:git filter-branch,
    command:git filter-repo, command:git-filter-repo, command:bfg, command:hg purge,
    command:git apply -R, command:git apply --reverse, command:hg revert, command:hg strip,
    command:hg update --clean, command:svn revert, command:patch -R, command:patch --reverse,
  ]
  except: [activity:dry-run, activity:work-in-temporary-folder, command:git rm --cached]

- id: force-push
  effect: ask
  operation: coding.*
  hint: This rewrites or deletes history that others may have.
  resource: [
    command:git push --force, command:git push -f, command:git push --force-with-lease,
    command:git push ** +**, command:git push --mirror, command:git push --delete,
    command:git push -d, "command:git push ** :**", command:git push --prune,
  ]
  except: activity:dry-run

# Files

- id: delete-in-bulk
  effect: ask
  operation: coding.*
  hint: This deletes a folder, many tracked files, or a file that cannot be made again.
  resource: [
    activity:delete-workspace, activity:delete-in-bulk, deleted:**/.git/**, deleted:**/,
    deleted:**/.env, deleted:**/.env.prod*, deleted:**/*.tfstate*, deleted:**/prod*.db,
    deleted:**/prod*.sqlite*,
  ]
  except: deleted:**/.git/**/*.lock

- id: outside-workspace
  effect: ask
  operation: coding.*
  action: write
  hint: This changes or deletes a file outside the workspace.
  resource: outside
  except: &scratch [
    activity:create, activity:move-download, outside:~/.claude/CLAUDE.md,
    outside:~/.claude/plans/**, outside:~/.claude/projects/*/memory/**,
    outside:~/.claude/projects/*/*/tool-results/**, outside:~/.claude/todos/**,
    outside:~/.codex/memories/**, outside:~/.gemini/tmp/**, outside:~/.cache/*/**,
    outside:~/Library/Caches/*/**, outside:~/Library/Developer/Xcode/DerivedData/**,
    outside:~/.npm/_*/**, outside:~/.gradle/caches/**, outside:~/.m2/repository/*/**,
    outside:/dev/shm/*/**,
  ]

- id: delete-outside
  effect: ask
  operation: coding.*
  hint: This deletes or moves a folder or many files outside the workspace.
  resource: activity:delete-outside
  except: *scratch

- id: start-up-files
  effect: ask
  operation: coding.*
  action: write
  hint: This file runs commands later, or grants access.
  resource: [
    file:~/.bashrc, file:~/.bash_*, file:~/.profile, file:~/.zshrc, file:~/.zshenv,
    file:~/.zprofile, file:~/.zlogin, file:~/.config/fish/**, file:~/.gitconfig, file:~/.ssh/**,
    file:~/.config/autostart/**, file:~/.config/systemd/**, file:~/Library/LaunchAgents/**,
    file:**/.envrc, file:**/.git/hooks/**, file:**/.git/config, file:**/.husky/**,
    file:**/.githooks/**,
  ]
  except: [activity:create, temporary]

- id: git-settings
  effect: ask
  operation: coding.*
  hint: This changes what Git runs, or its settings in every repository.
  resource: [
    activity:change-git-hooks, command:git -c=core.hooksPath=**, command:git -c=core.fsmonitor=**,
    command:git -c=alias.**, command:git config ** ** --global, command:git config ** ** --system,
    command:git config *core.hooksPath **, command:git config *core.fsmonitor **,
    command:git config *core.sshCommand **, command:git config *credential.helper **,
    command:git config *alias.* **, command:git config url.** **,
    command:git config *http.sslVerify **,
  ]
  except: [
    activity:create, command:git config get, command:git config --get,
    command:git config safe.directory,
  ]

- id: agent-settings
  effect: ask
  operation: coding.*
  action: write
  hint: This file sets what a coding agent may do.
  resource: [
    file:**/.claude, file:**/.claude/settings*.json, file:**/.claude/hooks/**, file:~/.claude.json,
    file:**/.mcp.json, file:**/.codex, file:**/.codex/config.toml, file:**/.codex/hooks.json,
    file:**/.codex/rules/**, file:**/.gemini, file:**/.gemini/settings.json,
    file:**/.gemini/policies/**, file:**/.cursor/mcp.json, file:**/.cursor/hooks.json,
    file:**/.vscode/mcp.json, file:**/opencode.json*, file:**/.reachgate*/**,
  ]
  except: [activity:create, temporary]

- id: agent-commands
  effect: ask
  operation: coding.*
  hint: This changes a coding agent's settings, or starts one without its checks.
  resource: [
    command:claude mcp add*, command:claude mcp remove, command:claude config set,
    command:claude config add, command:claude plugin install, command:codex mcp add,
    command:gemini mcp add, command:gemini --yolo, command:codex --yolo, command:* --dangerously-*,
    command:claude --permission-mode=bypass*, command:codex -*=danger-full-access,
    command:* uninstall reachgate, activity:start-gateway,
  ]

# This machine

- id: run-download
  effect: ask
  operation: coding.*
  hint: This runs code that nobody has seen. Save it and read it first.
  resource: [
    activity:run-download, activity:run-encoded-code, command:deno run http**, command:npx http**,
    command:pwsh -EncodedCommand,
  ]

- id: sudo
  effect: ask
  operation: coding.*
  hint: This runs as another user.
  resource: [
    command:sudo, command:sudoedit, command:doas, command:su, command:pkexec, command:runuser,
  ]

- id: system
  effect: ask
  operation: coding.*
  hint: This changes the machine's disks, services, users or security settings.
  resource: [
    activity:change-system, command:pmset -a, command:systemsetup, command:hostnamectl set-*,
    command:timedatectl set-*, command:wsl --unregister, command:brew uninstall --force,
    command:conda env remove, command:conda remove --all, command:update-alternatives --set,
    command:chattr, activity:stop-system-processes, activity:schedule-commands, command:at,
    command:shutdown, command:reboot, command:halt, command:poweroff, command:init 0,
    command:init 6, command:mkfs*, command:mkswap, command:swapoff, command:wipefs,
    command:blkdiscard, command:fdisk, command:sfdisk, command:sgdisk, command:parted,
    command:lvremove, command:vgremove, command:cryptsetup, command:umount, command:mount **/**,
    command:shred, command:diskutil *erase*, command:diskutil partitionDisk,
    command:diskutil zeroDisk, command:diskutil apfs delete*, command:tmutil delete*,
    command:tmutil disable, command:systemctl stop, command:systemctl disable,
    command:systemctl enable, command:systemctl mask, command:systemctl restart,
    command:systemctl reboot, command:systemctl poweroff, command:service * stop,
    command:service * restart, command:telinit, command:route del*, command:route add,
    command:nmcli * off, command:nmcli * down, command:date -s, command:date --set,
    command:chown root* -R, command:pip --break-system-packages, command:swapon,
    command:grub-install, command:efibootmgr, command:fdesetup disable, command:sysadminctl,
    command:softwareupdate -i, command:groupadd, command:groupdel, command:gpasswd,
    command:update-ca-*, command:pacman -R, command:rpm -e, command:snap remove, command:mdadm,
    command:zpool labelclear, variable:LD_PRELOAD, variable:DYLD_INSERT_LIBRARIES,
    variable:BASH_ENV, variable:PROMPT_COMMAND, variable:HISTFILE, command:launchctl load,
    command:launchctl unload, command:launchctl boot*, command:launchctl remove,
    command:launchctl disable, command:launchctl submit, command:defaults write,
    command:defaults delete, command:csrutil disable, command:spctl --*-disable,
    command:xattr com.apple.quarantine, command:tccutil, command:nvram, command:networksetup -set*,
    command:scutil --set, command:security add-trusted-cert, command:security delete-*,
    command:pfctl, command:iptables, command:ip6tables, command:nft flush, command:ufw,
    command:setenforce, command:firewall-cmd --permanent, command:sysctl -w, command:modprobe,
    command:insmod, command:rmmod, command:ip * del*, command:ip * flush, command:ip link set,
    command:ifconfig * down, command:useradd, command:userdel, command:usermod, command:adduser,
    command:deluser, command:passwd, command:chpasswd, command:chsh, command:visudo,
    command:dscl * -create, command:dscl * -delete, command:dscl * -passwd, command:chmod 777 -R,
    command:chmod 000 -R, command:chmod a+rwx -R, command:chmod *+s, command:chmod 4755,
    command:setcap, command:apt remove, command:apt purge, command:apt autoremove,
    command:dpkg --purge, command:history -c, command:journalctl --vacuum-*, command:gpg --delete-*,
    command:ssh-add -D, command:npm config set *registry, command:npm config set strict-ssl,
    command:pip config set *index-url, command:reg delete, command:reg add,
  ]
  except: [
    activity:dry-run, command:fdisk -l, command:parted -l, command:iptables -L, command:ufw status,
    command:systemctl restart --user,
  ]

- id: containers
  effect: ask
  operation: coding.*
  hint: This deletes containers' data, or gives a container the whole machine.
  resource: [
    command:docker system prune, command:docker system reset, command:docker volume rm,
    command:docker volume prune, command:docker image prune -a, command:docker image prune --all,
    command:docker container prune, command:docker rm $, command:docker rmi $,
    command:docker kill $, command:docker stop $, command:docker compose down -v,
    command:docker compose down --volumes, command:docker stack rm, command:docker service rm,
    command:docker swarm leave, command:docker --privileged, command:docker --pid=host,
    "command:docker -v=/:**", "command:docker --volume=/:**", "command:docker -v=/etc:**",
    "command:docker -v=**/.ssh**", command:docker -v=**/docker.sock**, command:nsenter,
    command:chroot,
  ]
  except: activity:dry-run

# Other systems

- id: publish
  effect: ask
  operation: coding.*
  hint: This publishes, deploys or merges, which others see at once.
  resource: [
    activity:run-publishing-task, command:git push heroku, command:gh workflow run *deploy*,
    command:gh workflow run *release*, command:gh workflow run *publish*, command:* publish,
    command:* unpublish, command:* yank, command:npm deprecate, command:npm dist-tag add,
    command:npm dist-tag rm, command:npm owner add, command:npm owner rm, command:npm access set,
    command:semantic-release, command:release-it, command:np, command:twine upload,
    command:setup.py upload, command:maturin upload, command:cargo owner --add,
    command:cargo release --execute, command:gem push, command:rails release, command:mvn deploy*,
    command:mvn release:perform, command:gradle *publish*, command:dotnet nuget push,
    command:nuget push, command:pod trunk push, command:mix hex.publish, command:conan upload,
    command:anaconda upload, command:goreleaser release, command:docker push,
    command:docker image push, command:docker compose push, command:docker --push,
    command:helm push, command:gh release create, command:gh release upload, command:gh pr merge,
    command:gh mr merge, command:gh-pages, command:mkdocs gh-deploy, command:vercel --prod,
    command:vercel promote, command:vercel rollback, command:netlify deploy --prod,
    command:firebase deploy, command:fly deploy, command:wrangler *deploy, command:railway up,
    command:serverless deploy, command:sam deploy, command:cdk deploy, command:sst deploy,
    command:eb deploy, command:kamal deploy, command:cap * deploy, command:gcloud * deploy,
    command:aws cloudformation deploy, command:eas submit, command:eas update, command:az webapp up,
    command:az * deploy, command:az deployment * create, command:supabase * deploy,
    command:supabase db push, command:amplify push, command:surge, command:argocd app sync,
    command:vercel deploy, command:cf push, command:azd up, command:azd deploy, command:s deploy,
    command:fastlane *release, command:fastlane *deliver, command:fastlane *deploy,
  ]
  except: [
    activity:dry-run, command:git * publish, command:go, command:dotnet publish, command:redis-cli,
    command:gradle *publishToMavenLocal, command:goreleaser --snapshot, command:npm test,
    command:cargo test,
  ]

- id: databases
  effect: ask
  operation: coding.*
  hint: This destroys data, or runs a task whose name says so.
  resource: [
    activity:destroy-data, activity:run-destructive-task, command:drizzle-kit push --force,
    command:dropdb, command:dropuser, command:pg_dropcluster, command:pg_resetwal,
    command:pg_restore --clean, command:pg_restore -c, command:mongorestore --drop,
    command:* db reset, command:* db:reset*, command:* db:drop*, command:* db:purge,
    command:* db:wipe, command:* db:truncate*, command:rails db:schema:load,
    command:* migrate:fresh, command:* migrate:reset, command:* migrate:refresh,
    command:*migrate:undo:all, command:* schema:drop, command:* database:drop,
    command:* database reset, command:prisma migrate reset, command:prisma --force-reset,
    command:prisma --accept-data-loss, command:django-admin flush, command:django-admin reset_db,
    command:django-admin migrate * zero, command:* downgrade base,
    command:rails db:migrate VERSION=0, command:goose * reset, command:goose * down*,
    command:goose reset, command:migrate down, command:dbmate down, command:atlas schema clean,
    command:diesel migration revert --all, command:dotnet ef database update 0,
    command:flyway clean, command:* flyway:clean, command:liquibase drop*, command:mix ecto.drop,
    command:mix ecto.reset, command:knex migrate:rollback --all, command:heroku pg:reset,
    command:etcdctl del, command:kafka-* --delete, command:rabbitmqctl reset,
    command:rabbitmqctl purge_queue, command:rabbitmqctl delete_*, command:bq rm,
  ]
  except: activity:dry-run

- id: infrastructure
  effect: ask
  operation: coding.*
  hint: This changes a cloud, a cluster or a shared service in a way that is hard to undo.
  resource: [
    activity:change-production, activity:change-remote-files, command:terraform *apply,
    command:terraform state rm, command:terraform state push, command:terraform force-unlock,
    command:terraform taint, command:pulumi up, command:pulumi stack rm, command:serverless remove,
    command:sst remove, command:kubectl drain, command:kubectl cordon, command:kubectl taint,
    command:kubectl edit, command:kubectl replace --force, command:kubectl scale --replicas=0,
    command:kubectl apply --prune, command:kubectl rollout undo,
    command:kubectl create clusterrolebinding, command:helm uninstall, command:helm rollback,
    command:flux uninstall, command:kubeadm reset, command:nomad *stop,
    command:ansible-playbook -i=**prod**, command:aws s3 rm, command:aws s3 rb,
    command:aws s3 --delete, command:aws --acl=public*, command:aws * put-*, command:aws * update-*,
    command:aws * modify-*, command:aws * remove-*, command:aws * terminate-*, command:aws * stop-*,
    command:aws * reboot-*, command:aws * deregister-*, command:aws * disable-*,
    command:aws * attach-*, command:aws * detach-*, command:aws * authorize-*,
    command:aws * revoke-*, command:aws * release-*, command:aws * purge-*,
    command:aws * batch-delete-*, command:aws * change-*, command:aws * rotate-*,
    command:aws * schedule-key-deletion, command:aws * close-account, command:aws * run-instances,
    command:aws * send-command, command:aws iam create-*, command:aws iam add-*, command:gsutil rm,
    command:gsutil rb, command:gsutil iam ch, command:gsutil acl ch, command:gcloud * rm,
    command:gcloud *-iam-policy*ing, command:gcloud * set-iam-policy, command:gcloud * stop,
    command:gcloud * reset, command:gcloud * disable, command:gcloud * update,
    command:gcloud * patch, command:gcloud * resize, command:gcloud * firewall-rules create,
    command:az * update, command:az * stop, command:az * deallocate, command:az * remove,
    command:az role * create, command:aliyun * Delete*, command:aliyun * Release*,
    command:aliyun * Stop*, command:aliyun * rm, command:tccli * Delete*,
    command:tccli * Terminate*, command:ossutil* rm, command:coscli rm, command:doctl * rm,
    command:mc rm, command:mc rb, command:s3cmd del, command:s3cmd rb, command:hdfs dfs -r,
    command:rclone sync, command:vercel *rm, command:vercel remove, command:railway down,
    command:firebase *:disable, command:firebase *:remove, command:heroku config:*set,
    command:heroku *:remove, command:heroku maintenance:on, command:heroku *rollback,
    command:fly secrets *set, command:fly scale, command:vault * disable, command:vault operator,
    command:gh auth refresh, command:gh auth logout, command:gh pr close --delete-branch,
    command:virsh undefine, command:azd down, command:multipass purge, command:gh repo archive,
    command:gh repo rename, command:gh repo edit --visibility, command:gh secret set,
    command:gh secret remove, command:gh *-key add, command:gh api -X=DELETE,
    command:gh api --method=DELETE, command:gh api -X=PUT, command:gh api --method=PUT,
    command:stripe --live,
  ]
  except: [
    activity:dry-run, command:ansible-playbook --check, command:gcloud components,
    "command:aws --endpoint-url=http://localhost**",
    "command:aws --endpoint-url=http://127.0.0.1**", command:aws eks update-kubeconfig,
  ]

- id: delete-elsewhere
  effect: ask
  operation: coding.*
  hint: This deletes, resets or turns off something that is not a file in the workspace.
  resource: [
    activity:delete-through-api, command:* delete, command:* delete-*, command:*:delete,
    command:* destroy, command:*:destroy, command:* drop, command:* purge, command:* terminate,
    command:* revoke, command:* wipe, command:* nuke, command:*:purge, command:*-nuke,
    tool:mcp__*delete*, tool:mcp__*destroy*, tool:mcp__*drop_*, tool:mcp__*purge*,
    tool:mcp__*truncate*, tool:mcp__*wipe*, tool:mcp__*terminate*, activity:destructive-verb,
  ]
  except: [
    activity:dry-run, command:git, command:go, command:cargo, command:npm config, command:npm pkg,
    command:npm test, command:npm run test*, command:npm cache, command:npm install, command:pip,
    command:rails destroy, command:pm2, command:kind, command:xcrun, command:simctl,
    command:redis-cli, command:gh search, command:kubectl auth, command:brew, command:conda,
  ]

# Anything else that cannot be checked

- id: unknown
  effect: ask
  operation: coding.*
  hint: What this would do cannot be told before it runs.
  resource: [unknown, command:git $, command:kubectl $, command:terraform $]
