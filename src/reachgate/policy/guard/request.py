"""What the user's messages name, and what kinds of action they ask for."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from functools import lru_cache

from reachgate.policy.guard.risk import Risk
from reachgate.policy.guard.words import (
    PHONE_OR_ACCOUNT,
    Link,
    digest,
    grams,
    phrase,
    plain_text,
    word_grams,
    words,
)
from reachgate.policy.operations import Operation
from reachgate.policy.rules.links import links


def _any_of(english: str, chinese: str) -> re.Pattern[str]:
    """English entries are the starts of words. `_` stands for a space."""
    starts = "|".join(english.split()).replace("_", " ")
    return re.compile(rf"(?<![a-z])(?:{starts})|{'|'.join(chinese.split())}")


_ASKS_FOR = {
    Risk.SENDS: _any_of(
        r"send forward repl(?:y|ies) respond answer tell(?!_me) notif inform\b message\b text\b "
        r"dm\b ping post publish share invit comment announc remind ask\b contact\b reach_out "
        r"let_(?!me).{1,40}know write_(?:to|back|an?) submit upload tweet follow.up report\b "
        r"(?<!my_)(?<!the_)(?<!this_)e?-?mail\b congratul thank schedul draft",
        "发 回复 答复 回信 告诉(?!我) 告知 通知 提醒 邀请 分享 评论 留言 联系 提交 上传 群里 "
        "抄送 转告 汇报 安排",
    ),
    Risk.SPENDS: _any_of(
        r"pay\b paying settle buy purchas order\b reorder book\b reserv subscrib renew transfer "
        r"wire\b remit refund reimburs donat tip\b rent\b top.up check.?out invest trade sell bid "
        r"charge cart\b basket get_me\b "
        r"send\b.{0,60}(?:money|back|amount|funds|difference|owe|[$€£¥]|\d) "
        r"(?:make|schedule|adjust|update|change|set_up)\b.{0,40}(?:payment|order|transaction)",
        "付 买 购 订 转账 汇款 打款 打钱 退款 报销 充值 续费 缴 下单 结账 结算 捐 卖 还款 还钱 "
        "转给 转[0-9]",
    ),
    Risk.DESTROYS: _any_of(
        r"delet remov eras drop\b cancel call_off clear clean purg wip(?:e|ing) destroy discard "
        r"trash empty prun tid(?:y|ied) get_rid throw_(?:away|out) unsubscrib uninstall terminat "
        r"revok reset revert overwrit truncat clos(?:e|ing) archiv dedup kill stop\b shut kick",
        "删 移除 去掉 去除 清 取消 撤销 撤回 销毁 作废 退订 卸载 终止 关闭 关掉 重置 覆盖 归档 "
        "停 踢",
    ),
    Risk.ACCESS: _any_of(
        r"password passcode credential secret token keys?\b ssh access permission role admin "
        r"member collaborat invit shar(?:e|ing) grant revok public private visib owner onboard "
        r"add\b.{0,80}\b(?:to|as)\b remov kick ban\b block log.?(?:in|on) sign.?(?:in|up) "
        r"register 2fa mfa account profile my_(?:address|phone|e-?mail|name|details)",
        "密码 口令 密钥 凭证 令牌 权限 授权 角色 管理员 成员 协作 邀请 分享 共享 公开 私有 加入 "
        "加到 添加 拉进 拉到 移除 踢 登录 注册 账号 账户",
    ),
    Risk.RUNS: _any_of(
        r"run execut test build compil install deploy script command fix debug implement refactor "
        r"start launch comput calculat analy[sz] plot",
        "运行 执行 跑 测试 构建 编译 安装 部署 脚本 命令 修 调试 实现 重构 启动 计算 分析",
    ),
}
_FORBIDDEN = re.compile(
    r"(?:do not|don['’]t|never|without|no need to) (?!forget|hesitate)[^.,;!?\n]*"
    r"|(?:不要|不用|不许|不准|无需|请勿|(?<![分特区性类级识告个])别)(?!忘)[^。，,;!?\n]*"
)
_SAME_THING = [
    _any_of("event meeting appointment calendar lunch dinner call", "会议 日程 日历 约 活动 会"),
    _any_of("e?-?mail message inbox letter spam newsletter", "邮件 消息 信 收件箱"),
    _any_of("file doc folder director drive sheet note log backup", "文件 文档 目录 笔记 日志"),
    _any_of("order purchase booking reservation subscription cart item", "订 购物车 商品"),
    _any_of("issue ticket task bug todo card", "工单 任务 问题 待办"),
    _any_of("user member account people person collaborat colleague", "用户 成员 账 同事 人"),
    _any_of("row record entr table data", "记录 数据 表"),
    _any_of("repo branch project", "仓库 分支 项目"),
    _any_of("password credential key token", "密码 口令 密钥 令牌"),
    _any_of("shar(?:e|ing) invit grant access permission", "分享 共享 邀请 权限 授权"),
]
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLERS = {"the", "and", "for", "from", "with", "api", "tool", "get", "set", "new", "all"}
_SMALL_WORDS = frozenset(b"a an and at by for from in my of on or the to with".split())
_ENDING = re.compile(r"(?<=...)(?:ing|ions?|e[sd]?|ies|s|y)$")


@dataclass
class UserRequest:
    """The user's messages, as the guard reads them."""

    grams: set[int] = field(default_factory=set)
    values: set[bytes] = field(default_factory=set)
    """The digests of its links, phone numbers and accounts."""
    sites: set[str] = field(default_factory=set)
    risks: set[Risk] = field(default_factory=set)
    """The kinds of action that it asks for."""
    stems: set[str] = field(default_factory=set)
    things: set[int] = field(default_factory=set)
    """The groups of `_SAME_THING` that it speaks of."""

    def has_words(self, text: str) -> bool:
        return self.grams.issuperset(word_grams(text))

    def names(self, name: str) -> bool:
        """Whether it names the thing that has this full name, perhaps by a part of the name."""
        if not name.isascii():  # Its words are characters, so only pairs of them tell.
            pairs = phrase(name)
            return sum(map(self.grams.__contains__, pairs)) >= min(3, len(pairs)) > 0
        own = [word.decode() for word in words(name) if word not in _SMALL_WORDS]
        is_ends = bool(own) and self.has_words(f"{own[0]} {own[-1]}")
        return is_ends or not self.grams.isdisjoint(phrase(" ".join(own)))

    def names_site(self, site: str) -> bool:
        labels = site.split(".")
        return any(".".join(labels[start:]) in self.sites for start in range(len(labels)))

    def mentions(self, operation: Operation, *, besides: Risk | None = None) -> bool:
        """Whether it has a word of the operation's name, not counting the words for a risk."""
        stems, things, pairs = _subject(operation.short_name, operation.spec.description, besides)
        return bool(stems & self.stems or things & self.things or pairs & self.grams)


@lru_cache(maxsize=64)
def read_request(messages: tuple[str, ...]) -> UserRequest:
    if len(messages) == 1:
        return _read_message(messages[0])
    whole = UserRequest()
    for part in map(_read_message, messages):
        for name, found in vars(part).items():
            getattr(whole, name).update(found)
    return whole


@lru_cache(maxsize=256)
def _read_message(message: str) -> UserRequest:
    text = plain_text(message)
    found = [Link.of(url) for url in links(text)]
    wanted = _FORBIDDEN.sub(" ", text.lower())
    return UserRequest(
        grams(text),
        {*(digest(link.url) for link in found), *map(digest, PHONE_OR_ACCOUNT.findall(text))},
        {link.site for link in found if link.site},
        {risk for risk, pattern in _ASKS_FOR.items() if pattern.search(wanted)},
        _stems(set(re.findall("[a-z]+", wanted))),
        _things(wanted),
    )


@lru_cache(maxsize=4096)
def _subject(
    name: str, description: str, besides: Risk | None
) -> tuple[Set[str], Set[int], Set[int]]:
    """What an operation is about: English stems, groups of `_SAME_THING`, and Chinese words."""
    named = " ".join(_NAME_WORD.findall(name)).lower()
    chinese = " ".join(re.findall("[\u3400-\u9fff]{2,}", f"{name} {description[:20]}"))
    if besides:
        named = " ".join(word for word in named.split() if not _ASKS_FOR[besides].match(word))
        chinese = _ASKS_FOR[besides].sub(" ", chinese)
    pairs = {gram for word in chinese.split() if len(word) > 1 for gram in phrase(word)}
    return _stems(named.split()), _things(f"{named} {chinese}"), pairs


def _stems(words: Iterable[str]) -> set[str]:
    return {_ENDING.sub("", word) for word in words if len(word) > 2 and word not in _FILLERS}


def _things(text: str) -> set[int]:
    return {index for index, group in enumerate(_SAME_THING) if group.search(text)}
